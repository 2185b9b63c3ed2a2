# A Raspberry Pi 4 or 5. Every setting is described in docs/reference/settings.md.
# Replace each "measure" with a measured value, by hand or with `sprayline calibrate` (docs/guides/calibration.md).
# The rig cannot fly until all are replaced.
# Offsets are forward, right and down from the autopilot.
version: 1

camera:                     # Camera Module 3
  backend: picamera2
  hfov_deg: 66              # the maker's figure or a guess, until `sprayline calibrate camera`
  size_px: [960, 540]       # in the sensor's own shape
  fps: 30
  tilt_deg: measure         # forward from straight down
  offset_m: measure         # such as [0.15, 0, 0.1]

nozzles:
  - servo: 9                # the autopilot output that drives the valve
    offset_m: measure       # such as [0, 0, 0.3]
    swath_m: measure        # the wetted width at working height
    open_delay_s: measure   # from the command to liquid on the ground
    close_delay_s: measure  # from the command to the last of it
    # flow_l_min: 1.2       # a job's rate and a tank's level need it

spray:
  enable_channel: 7         # the pilot's switch; nothing sprays unless it is on
  modes: [AUTO]
  height_m: [2, 20]
  height_from: rangefinder  # or home, over flat ground
  speed_m_s: [0.5, 12]
  cruise_speed_m_s: 4       # a job without a rate is not sprayed below half of this
  # boundary: none          # lets `fly` spray with no job, and so with no field boundary
  # drift: none             # aim straight down, with a wider margin; a job needs this or droplets

wind:                       # the autopilot's estimate, or `sprayline wind`; with neither, nothing is sprayed
  limit_m_s: 5
  stated_valid_s: 1800      # how long a stated wind is valid

link:
  # Header pins 8 (TX) and 10 (RX), once enabled as in docs/guides/install.md.
  # Not /dev/serial0, which on a Pi 5 can be the debug connector.
  address: serial:/dev/ttyAMA0
  baud: 921600              # SERIALn_BAUD 921 on the autopilot
