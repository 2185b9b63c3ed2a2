-- Runs the watchdog script with only the bindings that ArduCopter 4.5 has, and prints each call with its time.
-- Arguments: the script's path, the duration in ms, then pairs of an arrival time in ms and a message in hexadecimal.

local now_ms, next_argument = 0, 3

local function create_logger(name)
    return function(_, ...) print(now_ms, name, ...) end
end

local function receive_message()
    local arrival_ms = tonumber(arg[next_argument] or "")
    if arrival_ms and arrival_ms <= now_ms then
        local message = arg[next_argument + 1]:gsub("..", function(byte) return string.char(tonumber(byte, 16)) end)
        next_argument = next_argument + 2
        return message, 0, arrival_ms
    end
end

local function ignore_call() end

function millis() return now_ms end
mavlink = { init = ignore_call, register_rx_msgid = ignore_call, block_command = ignore_call }
mavlink.receive_chan = receive_message
gcs = { send_named_float = create_logger("heartbeat") }
relay = { off = create_logger("relay_off") }
SRV_Channels = { set_output_pwm_chan = create_logger("set_pwm") }
rc = { run_aux_function = create_logger("aux_function") }

local update, delay_ms = dofile(arg[1])
while now_ms < tonumber(arg[2]) do
    now_ms = now_ms + delay_ms
    update, delay_ms = update()
end
