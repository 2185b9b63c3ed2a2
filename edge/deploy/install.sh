#!/usr/bin/env bash
# Installs or upgrades Sprayline on Raspberry Pi OS or JetPack. See docs/guides/install.md.
#
# Each run builds a new environment beside the one in use and switches to it only after it has been checked,
# so a failed upgrade leaves the drone as it was.
set -euo pipefail
umask 022

script_directory=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
repository=$(dirname "$(dirname "$script_directory")")
root=""
board=""
extras=""
has_ground_tools=true
has_hotspot=false
hotspot_address=10.42.0.1
python=/usr/bin/python3
temporary_directory=""
staging_environment=""

print_usage() {
    cat <<'END'
usage: sudo edge/deploy/install.sh [OPTION]...

  --board NAME   raspberry-pi or jetson; detected if left out
  --hotspot      make a Wi-Fi hotspot for the console, with a password of this unit's own
  --no-ground    leave out the libraries that the console needs to teach, plan jobs and write records
  --onnx         also install ONNX Runtime, the grader's second backend
  --python PATH  the Python that has the camera stack (default /usr/bin/python3)
  --root DIR     for a test: write only under DIR, and leave apt, users and systemd alone
END
}

exit_with_error() {
    echo "Error: $*" >&2
    exit 2
}

log_message() {
    echo "$*" >&2
}

parse_options() {
    while (($#)); do
        case $1 in
        --board | --python | --root)
            [[ -n ${2:-} ]] || exit_with_error "$1 needs a value. See --help."
            case $1 in
            --board) board=$2 ;;
            --python) python=$2 ;;
            --root) root=$(realpath -m -- "$2") ;;
            esac
            shift
            ;;
        --hotspot) has_hotspot=true ;;
        --no-ground) has_ground_tools=false ;;
        --onnx) extras="[onnx]" ;;
        -h | --help) print_usage && exit ;;
        *) exit_with_error "$1 is not an option. See --help." ;;
        esac
        shift
    done
    root=${root%/}
}

validate_machine() {
    if [[ -z $board && -e $root/etc/nv_tegra_release ]]; then
        board=jetson
    elif [[ -z $board && -e $root/etc/rpi-issue ]]; then
        board=raspberry-pi
    fi
    [[ $board == raspberry-pi || $board == jetson ]] ||
        exit_with_error "The board is not known. Pass --board raspberry-pi or --board jetson."
    "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 10) or sys.maxsize < 2**32)' 2>/dev/null ||
        exit_with_error "$python is not a 64-bit Python 3.10 or newer. Use 64-bit Raspberry Pi OS (Bookworm or later) or JetPack 6 or 7."
    [[ -z $root ]] || return 0
    ((EUID == 0)) || exit_with_error "Installing needs root. Run it with sudo, or try it out with --root DIR."
    if $has_hotspot && ! command -v nmcli >/dev/null; then
        exit_with_error "The hotspot needs NetworkManager. Install network-manager, or omit --hotspot."
    fi
    if systemctl is-active --quiet sprayline 2>/dev/null; then
        exit_with_error "The service is running. Land, run 'sudo systemctl stop sprayline', and install again."
    fi
}

is_module_missing() {
    "$python" -I -c 'import importlib.util, sys; sys.exit(bool(importlib.util.find_spec(sys.argv[1])))' "$1"
}

install_missing_system_packages() {
    local packages=()
    if is_module_missing ensurepip; then packages+=(python3-venv); fi
    if is_module_missing numpy; then packages+=(python3-numpy); fi
    if [[ $board == jetson ]]; then
        # Ubuntu's python3-opencv, which is too old on JetPack 6, would hide NVIDIA's build.
        if is_module_missing cv2; then packages+=(libopencv libopencv-python); fi
    else
        if is_module_missing cv2; then packages+=(python3-opencv); fi
        if [[ -e /etc/rpi-issue ]] && is_module_missing picamera2; then packages+=(python3-picamera2); fi
    fi
    ((${#packages[@]})) || return 0
    log_message "Adding from apt: ${packages[*]}"
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${packages[@]}"; } >&2 ||
        exit_with_error "apt could not install ${packages[*]}. Check the network and apt's sources, and install again."
}

# Building in the clone would leave root's files there, and would ship modules left over from an earlier build.
copy_source() {
    local init_file
    mkdir "$1"
    cp "$repository"/{pyproject.toml,README.md,LICENSE} "$1"
    for init_file in "$repository"/*/__init__.py; do
        cp -R "$(dirname "$init_file")" "$1"
    done
}

build_environment() {
    local venv=$1
    local pip=("$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --only-binary :all:)
    log_message "Installing into $venv"
    "$python" -I -m venv --system-site-packages "$venv" ||
        exit_with_error "$python cannot make an environment. Install python3-venv, and check the free space."
    "$venv/bin/python" -I "$script_directory/camera_stack.py" constrain "$temporary_directory/stack.json"
    copy_source "$temporary_directory/source"
    # Ubuntu 22.04's pip lets the system's old setuptools into its builds.
    { "${pip[@]}" 'pip>=23' && "${pip[@]}" --constraint "$venv/constraints.txt" "$temporary_directory/source$extras"; } >&2 ||
        exit_with_error "pip failed, for the reason above. Nothing in use was changed. Check the network and the clock."
    # Flying does not need these, so a board for which one has no wheel is still installed.
    if $has_ground_tools && ! "${pip[@]}" --constraint "$venv/constraints.txt" 'sprayline[ground]' >&2; then
        log_message "The ground tools could not be installed. Teach, plan jobs and write records on a laptop instead."
    fi
    "$venv/bin/python" -I "$script_directory/camera_stack.py" verify "$temporary_directory/stack.json"
    { "$venv/bin/python" -I -c 'import edge.perception.pipeline, edge.config.rig_file, sprayline.web.server' && "$venv/bin/sprayline" --help; } >/dev/null ||
        exit_with_error "The new install does not start, for the reason above. Nothing in use was changed."
}

activate_environment() {
    local venv=$1 previous_venv
    sync --file-system "$venv" # a drone is switched off by pulling its battery
    ln -sfn "$(basename "$venv")" "$root/opt/sprayline/next"
    mv -T "$root/opt/sprayline/next" "$root/opt/sprayline/venv"
    staging_environment=""
    for previous_venv in "$root"/opt/sprayline/venv-??????; do
        [[ $previous_venv == "$venv" ]] || rm -rf -- "$previous_venv"
    done
}

copy_if_absent() {
    [[ -e $2 || -L $2 ]] || install -m 644 "$1" "$2"
}

install_files() {
    mkdir -p "$root"/{usr/local/bin,etc/sprayline,etc/systemd/system,var/lib/sprayline/{records,state}}
    ln -sfn "$root/opt/sprayline/venv/bin/sprayline" "$root/usr/local/bin/sprayline"
    copy_if_absent "$script_directory/$board.yaml" "$root/etc/sprayline/rig.yaml"
    copy_if_absent "$script_directory/service.env" "$root/etc/sprayline/service.env"
    copy_if_absent "$script_directory/console.env" "$root/etc/sprayline/console.env"
    install -m 644 "$script_directory"/sprayline*.{service,path} "$root/etc/systemd/system"
}

generate_password() {
    "$root/opt/sprayline/venv/bin/python" -I -c 'from sprayline.web.auth import generate_password as g; print(g())'
}

# An upgrade keeps both passwords.
install_passwords() {
    console_password_file=$root/var/lib/sprayline/console-password
    hotspot_file=$root/etc/NetworkManager/system-connections/sprayline-hotspot.nmconnection
    local password
    if [[ ! -e $console_password_file ]]; then
        password=$(generate_password)
        install -m 600 /dev/stdin "$console_password_file" <<<"$password"
    fi
    if $has_hotspot && [[ ! -e $hotspot_file ]]; then
        password=$(generate_password)
        install -D -m 600 /dev/stdin "$hotspot_file" <<END
[connection]
id=sprayline-hotspot
type=wifi
autoconnect-priority=100

[wifi]
mode=ap
ssid=sprayline-$(printf %04x $RANDOM)

[wifi-security]
key-mgmt=wpa-psk
proto=rsn
pairwise=ccmp
group=ccmp
psk=$password

[ipv4]
method=shared
address1=$hotspot_address/24

[ipv6]
method=disabled
END
        sed -i "s/^CONSOLE_HOST=127.0.0.1$/CONSOLE_HOST=$hotspot_address/" "$root/etc/sprayline/console.env"
    fi
}

print_console_details() {
    local host port
    host=$(sed -n 's/^CONSOLE_HOST=//p' "$root/etc/sprayline/console.env" | tail -n 1)
    port=$(sed -n 's/^CONSOLE_PORT=//p' "$root/etc/sprayline/console.env" | tail -n 1)
    echo "The console is at http://${host:-127.0.0.1}:${port:-8080}/. Its password is in $console_password_file."
    # Only a terminal is shown the passwords, so that they reach no log.
    if [[ -t 1 ]]; then echo "  Console password: $(<"$console_password_file")"; fi
    [[ -e $hotspot_file ]] || return 0
    echo "The Wi-Fi hotspot $(sed -n 's/^ssid=//p' "$hotspot_file") starts at boot. Its password is in $hotspot_file."
    if [[ -t 1 ]]; then echo "  Wi-Fi password: $(sed -n 's/^psk=//p' "$hotspot_file")"; fi
}

register_service() {
    local group
    getent passwd sprayline >/dev/null ||
        useradd --system --user-group --home-dir /var/lib/sprayline --shell /usr/sbin/nologin sprayline
    for group in dialout video render; do
        if getent group "$group" >/dev/null; then usermod --append --groups "$group" sprayline; fi
    done
    chown --no-dereference sprayline: /var/lib/sprayline /var/lib/sprayline/{records,state,console-password}
    # The operator states the wind and the tank level over SSH, without sudo.
    runuser -u sprayline -- chmod 2775 /var/lib/sprayline/state
    if [[ ${SUDO_USER:-root} != root ]]; then usermod --append --groups sprayline "$SUDO_USER"; fi
    [[ -d /run/systemd/system ]] || return 0
    systemctl daemon-reload
    systemctl enable --quiet sprayline-console
    systemctl restart sprayline-console sprayline-shutdown.path
}

main() {
    parse_options "$@"
    validate_machine
    [[ -n $root ]] || install_missing_system_packages

    trap 'rm -rf -- "$temporary_directory" "$staging_environment"' EXIT
    temporary_directory=$(mktemp -d)
    "$python" -I "$script_directory/camera_stack.py" record "$temporary_directory/stack.json"

    mkdir -p "$root/opt/sprayline"
    exec 9<"$root/opt/sprayline"
    flock --nonblock 9 || exit_with_error "Another install is in progress. Wait for it to finish."
    staging_environment=$(mktemp -d "$root/opt/sprayline/venv-XXXXXX")
    chmod 755 "$staging_environment"
    build_environment "$staging_environment"
    activate_environment "$staging_environment"
    install_files
    install_passwords
    [[ -n $root ]] || register_service
    sync --file-system "$root/etc/sprayline"

    cat <<END
Sprayline is installed. The spraying service has not been enabled or started. On a new drone:
  1. Describe it in $root/etc/sprayline/rig.yaml.
  2. Copy a model from 'sprayline learn' to $root/etc/sprayline/spray.model.
  3. Follow docs/guides/install.md to enable the UART, run the preflight check and start the service.
END
    print_console_details
}

main "$@"
