"""Following and cancelling background tasks."""

from typing import Any

from fastapi import APIRouter

from sprayline.web.context import ConsoleDependency

router = APIRouter(tags=["tasks"])


@router.get("/tasks/{task_id}")
async def get_task(task_id: str, console: ConsoleDependency) -> dict[str, Any]:
    """Return a task's progress, and its result or error once it has ended."""
    return console.tasks.get_task(task_id).to_dict()


@router.delete("/tasks/{task_id}", status_code=204)
async def cancel_task(task_id: str, console: ConsoleDependency) -> None:
    """Cancel a task."""
    console.tasks.cancel_task(console.tasks.get_task(task_id))
