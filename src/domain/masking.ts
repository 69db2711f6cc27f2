import { parse, stringify } from "devalue";
import { STORED_REDUCERS, STORED_REVIVERS } from "../values/codec.ts";
import { isSecretName } from "./job-parameters.ts";

/** A copy of a stored value to show to people, with `***` for each text that stands under a secret's name, at any depth. */
export function withoutSecrets<Value>(value: Value): Value {
  // A context may hold a URL, which `structuredClone` cannot copy.
  const copy = parse(stringify(value, STORED_REDUCERS), STORED_REVIVERS) as Value;
  const parts = new Set<unknown>([copy]);
  for (const part of parts) {
    if (typeof part !== "object" || part === null || ArrayBuffer.isView(part)) continue;
    const isKeyed = part instanceof Map || part instanceof URLSearchParams;
    for (const [key, member] of isKeyed || part instanceof Set ? part.entries() : Object.entries(part)) {
      if (typeof member !== "string") parts.add(member);
      else if (typeof key !== "string" || !isSecretName(key) || part instanceof Set) continue;
      else if (isKeyed) part.set(key, "***");
      else Reflect.set(part, key, "***");
    }
  }
  return copy;
}
