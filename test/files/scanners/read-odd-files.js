// Prints all that a reader gives for each seeded file, one line for each file.
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { testScope } from "batchwright/testing";
import { oddFile } from "./odd-files.js";

const [format, first, count] = process.argv.slice(2);

/** As JSON, but it tells -0 from 0 and a bigint from a string. */
const exactly = (_, value) =>
  typeof value === "bigint" || Object.is(value, -0) || value instanceof Error ? `${typeof value} ${value}` : value;

/** Notes each batch with its origins and position. Gives a position from early in the file. */
async function read(reader, from, sizeOf, note) {
  let open, early;
  try {
    open = await reader.open(from, testScope());
    for (let batch; (batch = await open.read(sizeOf())); early ??= open.position()) {
      batch.records.forEach((record, at) => note([record, batch.origin(at)]));
      note(open.position());
    }
    note(open.position());
  } catch (error) {
    note([error.code, error.message, error.origin]);
  }
  await open?.close();
  return early;
}

for (let seed = Number(first); seed < Number(first) + Number(count); seed++) {
  const { bytes, reader, isLong, random } = oddFile(format, seed);
  writeFileSync("odd-file", bytes);
  const hash = createHash("sha256");
  let notes = 0;
  const note = (fact) => {
    const text = JSON.stringify(fact, exactly);
    // With one seed, it shows what differs.
    if (count === "1") console.log(text);
    hash.update(text);
    notes++;
  };
  const sizeOf = () => 1 + random.below(isLong ? 700 : 12);
  const early = await read(reader("odd-file"), undefined, sizeOf, note);
  // A restart decodes nothing beforehand, so the scanner meets the end of each buffer: in a small file, after every byte.
  const bufferSize = bytes.length < 1000 ? 1 : 1 + random.below(bytes.length / 20);
  if (early && !isLong) await read(reader("odd-file", { bufferSize }), early, sizeOf, note);
  console.log(JSON.stringify({ seed, notes, digest: hash.digest("hex") }));
}
