/** Starts the name of a consumer that stands in a group for entries that it has missed, until a person deletes it. */
export const MISSED = "batchwright-missed-";

/** A reader's scripts take the stream as their key, and the group and the consumer as their first arguments. */
const PRELUDE = `
  local stream, group, consumer = KEYS[1], ARGV[1], ARGV[2]
  local ALL = 1000000
  local function record(list)
    local fields = {}
    for at = 1, #list, 2 do fields[list[at]] = list[at + 1] end
    return fields
  end
  local function entryOf(id) return redis.call('XRANGE', stream, id, id)[1] end
  local function claim(id) redis.call('XCLAIM', stream, group, consumer, 0, id, 'JUSTID') end
  local function stateOfGroup()
    for _, each in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
      if record(each).name == group then return record(each) end
    end
  end`;

/** Makes the group if need be, and gives the names of its consumers. A new group has not missed what was trimmed before. */
export const JOIN = `${PRELUDE}
  if redis.call('EXISTS', stream) == 0 or not stateOfGroup() then
    redis.call('XGROUP', 'CREATE', stream, group, 0, 'MKSTREAM')
    local info = record(redis.call('XINFO', 'STREAM', stream))
    local added = info['entries-added']
    if added then redis.call('XGROUP', 'SETID', stream, group, 0, 'ENTRIESREAD', added - info.length) end
  end
  local names = {}
  for at, each in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do names[at] = record(each).name end
  return names`;

/** Counts the entries that were trimmed unread or unacknowledged, and leaves a consumer that says how many. */
const MARK_MISSED = `
  local function markMissed(isUnattended)
    local info, state = record(redis.call('XINFO', 'STREAM', stream)), stateOfGroup()
    local missed, doubt, first = 0, '', info['first-entry']
    for _, pending in ipairs(redis.call('XPENDING', stream, group, '-', first and '(' .. first[1] or '+', ALL)) do
      -- An entry that XDEL removed was meant to go.
      if isUnattended(pending) and pending[1] ~= info['max-deleted-entry-id'] then
        missed = missed + redis.call('XACK', stream, group, pending[1])
      end
    end
    local last, read = state['last-delivered-id'], state['entries-read']
    local removed = (info['entries-added'] or info.length) - info.length
    if removed > (read or 0) and last ~= info['last-generated-id']
      and #redis.call('XREVRANGE', stream, last, '-', 'COUNT', 1) == 0 then
      missed = missed + removed - (read or 0)
      -- Redis has no count for a group that began in the middle of the stream.
      if not read and last ~= '0-0' then doubt = 'up-to-' end
      redis.call('XGROUP', 'SETID', stream, group, last, 'ENTRIESREAD', removed)
    end
    if missed == 0 then return false end
    local name = '${MISSED}' .. doubt .. missed
    redis.call('XGROUP', 'CREATECONSUMER', stream, group, name)
    return name
  end`;

/**
 * Takes the consumer's `own` pending entries, those that others have `left`, or `new` ones, up to a count and a size.
 * Redis limits a reply only by count, so entries are taken one by one. No trim can come between the check and the read.
 *
 * The reply is the name from `markMissed`, the entries, the last pending id that was looked at, and the ids of deleted entries.
 */
export const TAKE = `${PRELUDE}${MARK_MISSED}
  local which, after, limit, room, claimAfter = ARGV[3], ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
  local function isUnattended(pending)
    if pending[2] == consumer then return which == 'own' end
    return pending[3] >= claimAfter
  end
  local entries, deleted, last = {}, {}, false
  local missed = markMissed(isUnattended)
  if missed then return {missed, entries, last, deleted} end
  local function add(entry)
    entries[#entries + 1] = entry
    for _, text in ipairs(entry[2]) do room = room - #text end
  end
  if which == 'new' then
    while #entries < limit and room > 0 do
      local reply = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', 1, 'STREAMS', stream, '>')
      if not reply then break end
      add(reply[1][2][1])
    end
  else
    local range = which == 'own' and {'(' .. after, '+', limit, consumer} or {'IDLE', claimAfter, '(' .. after, '+', limit}
    for _, pending in ipairs(redis.call('XPENDING', stream, group, unpack(range))) do
      if room <= 0 then break end
      last = pending[1]
      if isUnattended(pending) then
        local entry = entryOf(last)
        if entry then
          claim(last)
          add(entry)
        else
          redis.call('XACK', stream, group, last)
          deleted[#deleted + 1] = last
        end
      end
    end
  end
  return {false, entries, last, deleted}`;

/** Renews the consumer's claims that are older than ARGV[3]. To claim a trimmed entry would erase the sign of its loss. */
export const RENEW = `${PRELUDE}
  for _, pending in ipairs(redis.call('XPENDING', stream, group, 'IDLE', ARGV[3], '-', '+', ALL, consumer)) do
    if entryOf(pending[1]) then claim(pending[1]) end
  end`;

/** To delete a consumer drops its pending entries, so the check and the deletion must be one step. */
export const LEAVE_IF_DONE = `${PRELUDE}
  if #redis.call('XPENDING', stream, group, '-', '+', 1, consumer) > 0 then return 0 end
  redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer)
  return 1`;
