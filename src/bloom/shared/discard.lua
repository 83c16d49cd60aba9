-- Deletes the filter, and gives nothing. Follows layout.lua.

redis.call('DEL', key)
live, next, deadline = NONE, NONE, 0
return answer()
