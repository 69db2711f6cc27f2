/** Describes the unnamed portal, runs it for all its rows, and ends a flight. */
const DESCRIBE = Buffer.from("D\0\0\0\x06P\0", "latin1");
const EXECUTE = Buffer.from("E\0\0\0\x09\0\0\0\0\0", "latin1");
const SYNC = Buffer.from("S\0\0\0\x04", "latin1");

/**
 * The messages that run the prepared statement `name`, as one buffer. pg would make and write one for each, which for a
 * short statement takes as long as the rest of its work on the round trip.
 */
export function executeMessages(
  name: string,
  values: readonly (string | null)[],
  describes: boolean,
  syncs: boolean,
): Buffer {
  // Bind: its type and length, two names, and three counts, of which those of formats are zero, for text.
  let bindSize = 13 + name.length;
  for (const value of values) bindSize += 4 + (value === null ? 0 : Buffer.byteLength(value));
  const size = bindSize + (describes ? DESCRIBE.length : 0) + EXECUTE.length + (syncs ? SYNC.length : 0);
  const bytes = Buffer.allocUnsafe(size);
  bytes[0] = 0x42;
  let at = bytes.writeInt32BE(bindSize - 1, 1);
  bytes[at++] = 0;
  at += bytes.write(name, at);
  bytes[at++] = 0;
  at = bytes.writeUInt32BE(values.length, at);
  for (const value of values) {
    const length = value === null ? -1 : bytes.write(value, at + 4);
    at = bytes.writeInt32BE(length, at) + Math.max(length, 0);
  }
  at = bytes.writeInt16BE(0, at);
  if (describes) bytes.set(DESCRIBE, at);
  bytes.set(EXECUTE, describes ? at + DESCRIBE.length : at);
  if (syncs) bytes.set(SYNC, size - SYNC.length);
  return bytes;
}
