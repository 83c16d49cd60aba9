-- Moves a dead letter's job back to the stream.
--
-- KEYS  the stream; the dead letters
-- ARGV  the letter's id
--
-- Returns 1, or 0 if there is no such letter.

local letter = call('XRANGE', KEYS[2], ARGV[1], ARGV[1])[1]
if not letter then
  return 0
end
call('XADD', KEYS[1], '*', 'job', fields(letter[2]).job or '')
return call('XDEL', KEYS[2], ARGV[1])
