
# Optional sections. To use one, take the mark from the start of its lines.

# droplets:                 # where liquid lands; not with spray.drift
#   median_um: 400          # from the nozzle's data sheet

# airframe:                 # gives the downwash that droplets need, unless droplets.downwash_m_s is set
#   mass_kg:                # with an empty tank
#   rotor_count:            # a coaxial pair counts as one
#   rotor_diameter_m:

# pump:                     # for a set rate; flow_l_min is then a curve from `sprayline calibrate nozzle`
#   servo: 10
#   off_pwm: 1000
#   delay_s: 0.2

# tank:
#   capacity_l: 10
#   reserve_l: 0.2

# master:                   # the valve in front of two to eight nozzles
#   servo: 12
