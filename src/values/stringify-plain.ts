// devalue's text is a JSON array of all the distinct parts of a value, in which objects and arrays hold their members' indexes.

/** What devalue has in place of an index for these values. */
const [UNDEFINED, INFINITY] = [-1, -4];

/** A character that devalue escapes and JSON does not. */
const ESCAPED = /[<\u2028\u2029]/;

/**
 * The fast path of devalue's `stringify`, for the plain objects, arrays and scalars of which positions and writers'
 * states are made. Each commit encodes those. It gives the same text, or undefined for any other value.
 */
export function stringifyPlain(value: unknown): string | undefined {
  const parts: unknown[] = [];
  if (addPart(value, parts, new Map()) !== 0) return undefined;
  const text = JSON.stringify(parts);
  return ESCAPED.test(text) ? undefined : text;
}

function addPart(value: unknown, parts: unknown[], indexes: Map<unknown, number>): number | undefined {
  if (value === undefined) return UNDEFINED;
  if (value === Infinity) return INFINITY;
  if (typeof value === "number" && (!Number.isFinite(value) || Object.is(value, -0))) return undefined;
  const known = indexes.get(value);
  if (known !== undefined) return known;
  const index = parts.push(value) - 1;
  indexes.set(value, index);
  if (value === null || typeof value === "string" || typeof value === "number" || typeof value === "boolean")
    return index;
  if (typeof value !== "object") return undefined;

  if (Array.isArray(value)) {
    const members: number[] = (parts[index] = []);
    for (let at = 0; at < value.length; at++) {
      const member = at in value ? addPart(value[at], parts, indexes) : undefined;
      if (member === undefined) return undefined;
      members.push(member);
    }
    return index;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype || Object.getOwnPropertySymbols(value).length > 0)
    return undefined;
  const members: Record<string, number> = (parts[index] = {});
  for (const key of Object.keys(value)) {
    const member = key === "__proto__" ? undefined : addPart((value as Record<string, unknown>)[key], parts, indexes);
    if (member === undefined) return undefined;
    members[key] = member;
  }
  return index;
}
