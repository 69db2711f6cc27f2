/** Well below the 255 bytes that a file's name may take, to leave room for the rest of it. */
const MAX_BYTES = 120;

/** All but letters, digits and `_`; and spaces, points and hyphens only where a shell or file system would mind. */
const UNSAFE = /[^\p{L}\p{M}\p{N}_ .-]|^[ .-]|[ .]$/gu;

/** Windows opens a device for these, in any directory and with any extension. */
const DEVICE = /^(?=(?:con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(?:\.|$))./i;

/**
 * A name for a value that is one ordinary part of a path on every system. It is the value itself where that is safe,
 * and has `%2F` and the like where it is not. If `isTaken` says so of its {@link fold}, it gets `+2`, `+3` and so on.
 */
export function nameFor(value: string | null, isTaken: (folded: string) => boolean, maxBytes = MAX_BYTES): string {
  if (!value) return value === null ? "+null" : "+empty";
  // Cut by characters first, so that a huge value costs nothing.
  const characters = Array.from(value.slice(0, maxBytes));
  let stem: string;
  do stem = characters.join("").replace(UNSAFE, escape).replace(DEVICE, escape);
  while (Buffer.byteLength(stem) > maxBytes && characters.pop());
  let name = stem;
  for (let number = 2; isTaken(fold(name)); number++) name = `${stem}+${number}`;
  return name;
}

/** The same for names that some file system takes for one, by their case or by how their accents are composed. */
export function fold(name: string): string {
  return name.normalize("NFKD").toLowerCase().toUpperCase().normalize("NFKD");
}

function escape(character: string): string {
  return Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&");
}
