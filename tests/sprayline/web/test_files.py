"""The data directory, job imports, the support bundle and shutting down."""

import io
import zipfile

import pytest

from edge.common.errors import InputError
from edge.config.job import Job
from edge.config.rig_file import save_rig
from edge.job.directory import JobDirectory, save_job
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from sprayline.web import storage
from sprayline.web.work.job_import import import_job
from tests.support.console import make_console, open_client

SQUARE_WKT = "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0))"
JOB = Job(name="North", origin_deg=(50, 8), field_wkt=SQUARE_WKT, allowed_wkt=SQUARE_WKT)


def test_file_is_uploaded_listed_downloaded_and_deleted(client, console):
    url = "/api/files/uploads/Feld Süd/a.html"
    assert client.put(url, content=b"<b>one").status_code == 201
    assert client.put(url, content=b"two").status_code == 409
    assert [entry["name"] for entry in client.get("/api/directories/uploads").json()] == ["Feld Süd"]
    response = client.get(url)
    assert response.content == b"<b>one"
    assert response.headers["Content-Security-Policy"].startswith("sandbox")
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == 404
    assert len(console.action_log_path.read_text().splitlines()) == 2


@pytest.mark.parametrize(
    "path",
    [
        "console-password",
        "uploads/%2e%2e/console-password",
        "uploads/..%5cconsole-password",
        "uploads/link",
        "uploads/a%00",
    ],
)
def test_path_outside_the_served_areas_is_rejected(client, console, path):
    (console.data.root / "uploads/link").symlink_to("../console-password")
    for method in ("GET", "PUT", "DELETE"):
        assert client.request(method, f"/api/files/{path}?overwrite=true").status_code == 400
    assert console.password.encode() not in client.get("/api/files/uploads").content
    assert (console.data.root / "console-password").read_text().strip() == console.password


def test_upload_leaves_space_for_flight_records(client, monkeypatch):
    monkeypatch.setattr(storage, "RESERVED_BYTES", 1 << 60)
    assert client.put("/api/files/uploads/a", content=b"a").status_code == 507


def test_job_files_cannot_be_changed_one_by_one(client, console):
    save_job(console.data.root / "jobs/north", JOB)
    assert client.put("/api/files/jobs/north/job.json?overwrite=true", content=b"{}").status_code == 400
    assert client.delete("/api/files/jobs/north/job.json").status_code == 400
    assert client.delete("/api/files/jobs").status_code == 400
    assert JobDirectory(console.data.root / "jobs/north").job == JOB


def test_downloaded_job_is_imported_once(client, console, tmp_path):
    save_job(console.data.root / "jobs/north", JOB)
    archive_path = tmp_path / "north.zip"
    archive_path.write_bytes(client.get("/api/files/jobs/north").content)
    root = make_console(tmp_path / "aircraft").data.root
    assert import_job(lambda *_: None, archive_path, root) == "jobs/north"
    assert JobDirectory(root / "jobs/north").job == JOB
    with pytest.raises(InputError, match="already exists"):
        import_job(lambda *_: None, archive_path, root)


@pytest.mark.parametrize("name", ["../job.json", "/job.json", "north/job.json", "north/notes.txt"])
def test_invalid_job_archive_leaves_nothing(console, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.writestr(name, "{}")
    with pytest.raises(InputError):
        import_job(lambda *_: None, tmp_path / "job.zip", console.data.root)
    assert list((console.data.root / "jobs").iterdir()) == []


def test_support_bundle_has_no_secrets(client, console):
    source = "rtsp://admin:hunter2@camera.invalid/stream"
    save_rig(
        console.data.root / "uploads/rig.yaml",
        replace_rig_settings(DEMO_RIG, camera={"backend": "rtsp", "source": source}),
    )
    console.record_action(f"Uploaded {console.password} from {source}")
    with zipfile.ZipFile(io.BytesIO(client.get("/api/support-bundle").content)) as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist())
    assert "hfov_deg" in text
    assert "Uploaded" in text
    assert "hunter2" not in text
    assert console.password not in text


def test_only_an_installed_console_can_shut_down(client, tmp_path):
    assert client.post("/api/shutdown").status_code == 409
    stand_in_path = tmp_path / "shutdown"
    with open_client(make_console(tmp_path, shutdown_path=stand_in_path)) as onboard_client:
        assert onboard_client.post("/api/shutdown").status_code == 202
    assert stand_in_path.exists()
