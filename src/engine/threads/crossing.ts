import { describeRefusal } from "../../values/codec.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { decodeItem, encodeItem, isJson } from "../../item/item-codec.ts";

// Structured cloning would turn a Buffer into a Uint8Array, and an instance into a plain object, without a word.

const AS_JSON = "=";

/** A value as text, from which {@link unpack} gives it back in another thread or process. `what` names it in errors. */
export function pack(value: unknown, what: string): string {
  if (isJson(value)) return AS_JSON + JSON.stringify(value);
  try {
    return encodeItem(value);
  } catch (cause) {
    const why = describeRefusal(cause).replace("store", "send");
    throw new JobDefinitionError(
      `${what} cannot go to another thread or process: ${why}. ` +
        "Use plain objects, arrays, strings, numbers, bigint, Date, Map, Set, Buffer or big.js values.",
    );
  }
}

export function unpack(text: string): unknown {
  return text.startsWith(AS_JSON) ? JSON.parse(text.slice(AS_JSON.length)) : decodeItem(text);
}
