/** Reads a `name=value` from each line, or says which line is none. */
export function readPairs(text: string): { pairs: ReadonlyMap<string, string>; problem?: string } {
  const pairs = new Map<string, string>();
  for (const [index, line] of text.split("\n").entries()) {
    if (line.trim() === "") continue;
    const at = line.indexOf("=");
    const name = line.slice(0, Math.max(0, at)).trim();
    if (name === "") return { pairs, problem: `Line ${index + 1} is not of the form name=value.` };
    if (pairs.has(name)) return { pairs, problem: `Line ${index + 1} gives ${name} a second time.` };
    pairs.set(name, line.slice(at + 1).trim());
  }
  return { pairs };
}
