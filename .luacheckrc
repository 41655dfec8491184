-- Redis runs Lua 5.1, and gives a script these and no other globals.
std = 'lua51'
read_globals = { 'redis', 'struct', 'KEYS', 'ARGV' }
max_line_length = 120
