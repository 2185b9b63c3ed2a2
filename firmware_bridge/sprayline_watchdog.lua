-- Sprayline's valve watchdog. Copy it to APM/scripts on the autopilot's SD card and set SCR_ENABLE to 1.
--
-- Relay, servo and sprayer commands latch, so a valve would stay open if the companion computer died. With each
-- command the companion sends MAV_CMD_USER_1: param1 is 1 for an opening, and param2 to param4 are the command that
-- closes the valve. This script runs that command whenever no opening has come for 300 ms. Its heartbeat names the
-- output that it guards, and the companion opens nothing without it.

local LEASE_MS = 300
local RUN_INTERVAL_MS = 10
local CLOSE_INTERVAL_MS = 100
local HEARTBEAT_INTERVAL_MS = 150
local COMMAND_LONG = 76
local FEED_COMMAND = 31010 -- MAV_CMD_USER_1
local COMPANION_COMPONENT = 191
local QUEUE_LENGTH = 25
local SPRAYER_AUX_FUNCTION, SWITCH_LOW = 15, 0
-- Where the payload starts in the mavlink_message_t that receive_chan returns: up to 4.7, and from 4.8, whose system
-- id has 32 bits. In both, the component id (1 byte) and the message id (3 bytes) come immediately before it.
local PAYLOAD_POSITIONS = { 13, 16 }

-- By MAV_CMD. These bindings exist from 4.5; gcs:run_command_int does not.
local CLOSE_FUNCTIONS = {
    [181] = function(instance) relay:off(instance) end, -- DO_SET_RELAY
    [183] = function(servo, pwm) SRV_Channels:set_output_pwm_chan(servo - 1, pwm) end, -- DO_SET_SERVO
    [216] = function() rc:run_aux_function(SPRAYER_AUX_FUNCTION, SWITCH_LOW) end, -- DO_SPRAYER
}

local close_command, fed_ms, closed_ms, heartbeat_ms

mavlink:init(QUEUE_LENGTH, QUEUE_LENGTH) -- releases differ in which of the two comes first
mavlink:register_rx_msgid(COMMAND_LONG)
mavlink:block_command(FEED_COMMAND)

local function is_due(since_ms, interval_ms)
    return since_ms == nil or millis() - since_ms >= interval_ms
end

local function find_companion_payload(message)
    for _, position in ipairs(PAYLOAD_POSITIONS) do
        local component, message_id = string.unpack("<BI3", message, position - 4)
        if message_id == COMMAND_LONG then
            return component == COMPANION_COMPONENT and position or nil
        end
    end
end

local function read_feeds()
    for _ = 1, QUEUE_LENGTH do
        local message, _, arrival_ms = mavlink:receive_chan()
        if message == nil then
            return
        end
        local position = find_companion_payload(message)
        if position then
            local opening, command, p1, p2, _, _, _, id = string.unpack("<fffffffI2", message, position)
            if id == FEED_COMMAND and CLOSE_FUNCTIONS[command] then
                close_command = { command = math.floor(command), p1 = math.floor(p1), p2 = math.floor(p2) }
                fed_ms = opening == 1 and arrival_ms or nil
                closed_ms = nil
            end
        end
    end
end

local function update_watchdog()
    read_feeds()
    if close_command and is_due(fed_ms, LEASE_MS) and is_due(closed_ms, CLOSE_INTERVAL_MS) then
        fed_ms = nil
        closed_ms = millis()
        CLOSE_FUNCTIONS[close_command.command](close_command.p1, close_command.p2)
    end
    if is_due(heartbeat_ms, HEARTBEAT_INTERVAL_MS) then
        heartbeat_ms = millis()
        gcs:send_named_float("SPRAYWD", close_command and close_command.command * 100 + close_command.p1 or 0)
    end
    return update_watchdog, RUN_INTERVAL_MS
end

return update_watchdog()
