import { decodeInteger, decodeJson } from "../values.ts";
import { loadPg } from "./pg.ts";

export type Decoder = (text: string) => unknown;

let known: ReadonlyMap<number, Decoder> | undefined;

/**
 * How to read a type. Any other type stays the server's text, which is exact for numeric, date and time.
 * pg's own parsers round microseconds and numeric arrays, shift dates by the time zone, and can be replaced globally.
 */
export function decoderOf(oid: number): Decoder | undefined {
  return (known ??= decoders()).get(oid);
}

function decoders(): ReadonlyMap<number, Decoder> {
  // The type declarations have `arrayParser` as a function, and pg has it as this object.
  const { create } = loadPg().types.arrayParser as unknown as {
    create: (text: string, each: Decoder) => { parse(): unknown };
  };
  const types: [scalar: number[], array: number[], Decoder | undefined][] = [
    [[16], [1000], (text) => text === "t"],
    [[17], [1001], decodeBytes],
    [[20], [1016], decodeInteger],
    [[21, 23, 26, 700, 701], [1005, 1007, 1028, 1021, 1022], Number],
    [[114, 3802], [199, 3807], decodeJson],
    [[1114], [1115], (text) => text.replace(" ", "T")],
    [
      [1184],
      [1185],
      (text) =>
        text
          .replace(" ", "T")
          .replace(/\+00$/, "Z")
          .replace(/[+-]\d\d$/, "$&:00"),
    ],
    [[], [1003, 1009, 1014, 1015, 1182, 1183, 1231, 2951], undefined],
  ];
  const byOid = new Map<number, Decoder>();
  for (const [scalars, arrays, decode = String] of types) {
    for (const oid of scalars) byOid.set(oid, decode);
    for (const oid of arrays) byOid.set(oid, (text) => create(text, decode).parse());
  }
  return byOid;
}

/** In either of the forms that `bytea_output` chooses between. */
function decodeBytes(text: string): Buffer {
  if (text.startsWith("\\x")) return Buffer.from(text.slice(2), "hex");
  const unescape = (_: string, code: string): string => (code === "\\" ? code : String.fromCharCode(parseInt(code, 8)));
  return Buffer.from(text.replace(/\\(\\|\d{3})/g, unescape), "latin1");
}
