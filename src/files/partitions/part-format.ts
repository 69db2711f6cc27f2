import { gzipSync } from "node:zlib";
import type { StepScope } from "../../domain/scope.ts";
import { extend, NO_CONTENT, type Content } from "../output/content.ts";
import type { TextWriterOptions } from "../output/file-writer.ts";
import type { OpenOutputFormat, Output, OutputFormat } from "../output/output-format.ts";
import { loadEncoding } from "../text-encoding.ts";

/** What a file writer was made from. */
export interface WriterDefinition<Item> {
  readonly options: TextWriterOptions;
  readonly kind: string;
  readonly openFormat: OpenOutputFormat<Item, unknown>;
}

/** A format, with the encoding and the compression of one output. */
export interface Printer<Item> {
  readonly format: OutputFormat<Item, unknown>;
  readonly layout: unknown;
  /** Final bytes. Those of several calls make a file when they follow each other, as the members of gzip do. */
  readonly bytes: (output: Output) => Buffer;
}

export async function loadPrinter<Item>(
  path: string,
  definition: WriterDefinition<Item>,
  scope: StepScope,
): Promise<Printer<Item>> {
  const { gzip = /\.gz$/i.test(path), encoding } = definition.options;
  const [format, { name, encode }] = [await definition.openFormat(scope), await loadEncoding(encoding)];
  return {
    format,
    layout: [name, gzip, format.layout],
    bytes(output) {
      const bytes = Buffer.concat([output].flat().map((piece) => (typeof piece === "string" ? encode(piece) : piece)));
      return gzip ? gzipSync(bytes) : bytes;
    },
  };
}

/** How a partition's file begins and ends, so that a merge can join it to the others. A file without items has none. */
export interface Seams {
  /** The bytes at its start that are no items, such as the header. */
  readonly opening: Content;
  /** What stands between two items, such as the comma of JSON, and what follows the last. */
  readonly joint: string;
  readonly closing: string;
}

interface PartState {
  readonly inner: unknown;
  readonly seams?: Omit<Seams, "closing">;
}

/** The format of a partition's file: the opening and the items, or nothing if there is no item. */
export function partFormat<Item>(
  { format, layout, bytes }: Printer<Item>,
  onSeal: (seams: Seams | undefined) => void,
): OutputFormat<Item, PartState> {
  return {
    layout,
    start: () => ({ inner: format.start(undefined) }),
    encode(items, { inner, seams }) {
      const { output, state } = format.encode(items, inner);
      if (seams) return { output: bytes(output), state: { inner: state, seams } };
      // To find the opening, the items are encoded as a file's first and as later ones, and the two are compared.
      const [first, later] = [textOf(output), textOf(format.encode(items, state).output)];
      let shared = 0;
      while (shared < later.length && first.at(-1 - shared) === later.at(-1 - shared)) shared++;
      const opening = bytes(first.slice(0, first.length - shared));
      return {
        output: [opening, bytes(first.slice(first.length - shared))],
        state: {
          inner: state,
          seams: { opening: extend(NO_CONTENT, opening), joint: later.slice(0, later.length - shared) },
        },
      };
    },
    end: () => "",
    report({ inner, seams }, scope) {
      format.report?.(inner, scope);
      onSeal(seams && { ...seams, closing: textOf(format.end(inner)) });
    },
  };
}

/** A text format gives bytes only where its encoding is UTF-8. */
function textOf(output: Output): string {
  return [output]
    .flat()
    .reduce<string>((text, piece) => text + (typeof piece === "string" ? piece : Buffer.from(piece).toString()), "");
}
