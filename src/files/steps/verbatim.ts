import { JobDefinitionError, type Origin } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { copyRecord, formOf, readerFormOf, recordsOf, type Origins, type RecordForm } from "../../item/raw-records.ts";
import { forwarding } from "../../item/scope-use.ts";
import { ByteList } from "../../values/byte-list.ts";
import { checkKeys, checkText } from "../../values/option-checks.ts";
import { NO_STOPS } from "../../values/put-bytes.ts";
import { sourceOf } from "../input/file-reader.ts";
import { malformedFile } from "../input/input-errors.ts";
import { formAt, LINE_KINDS } from "../lines/record-form.ts";
import { asFileWriter, fileWriter, type FileWriterOptions } from "../output/file-writer.ts";
import type { Output, OutputFormat } from "../output/output-format.ts";
import { piecesOf } from "./sort/packed-record.ts";
import type { Packing, SortCodec } from "./sort/sort-step.ts";

/** A writer of records as they stood in their input. */
export interface Verbatim extends ItemWriter<unknown> {
  readonly path: string;
  readonly verbatim: FileWriterOptions;
}

/**
 * Copies each record as it stood, below the same row of titles and in the same encoding. It is the writer of a step
 * without a processor, or the target of a `sortStep`. It is the fastest way to sort, merge, match and split CSV, fixed
 * width, regex lines and JSON Lines, and the reader need declare only the key fields.
 */
export function verbatim(path: string, options: FileWriterOptions = {}): Verbatim {
  checkText(path, "The path of an output file");
  checkKeys(options, ["encrypt", "gzip", "itemsPerFile", "member", "overwrite", "writeEmpty"], "verbatim");
  const formless = lineWriter(path, options, undefined, () => []);
  return asFileWriter<Verbatim>({
    kind: formless.kind ?? "verbatim",
    path,
    verbatim: options,

    async open(state, scope) {
      const form = await readerFormOf(scope);
      /** The records of the call under way, of which the file writer asks for the next few at a time. */
      let origins: Origins | undefined;
      let [next, size] = [0, 0];
      const linesOf = ({ length }: readonly unknown[]): Buffer[] => {
        const list = new ByteList(Math.ceil(1.1 * size * length));
        for (let count = 0; count < length; count++) addLine(origins, next++, form, list);
        size = Math.min(list.length / length, LARGEST_GUESS);
        return [list.content()];
      };
      // The form is found anew on a restart, and must be the one that the file was begun in.
      const file = await lineWriter(path, options, form, linesOf, form).open(state, scope);
      const write: typeof file.write = (items, chunk) => {
        [origins, next] = [recordsOf(items, chunk), 0];
        try {
          return file.write(items, chunk);
        } finally {
          origins = undefined;
        }
      };
      return { ...file, write: forwarding([file.write], write) };
    },

    publish: (state, scope) => formless.publish?.(state, scope),
  });
}

/** The most bytes for each record that a call sets aside because those of the last call took so many. */
const LARGEST_GUESS = 4096;

/** Encodes each of a sort's records as its text and line end. */
export function verbatimCodec(from: ItemReader<unknown>, to: Verbatim): SortCodec<RecordForm> {
  const { kind = "" } = from;
  if (!LINE_KINDS.includes(kind)) {
    throw new JobDefinitionError(
      "verbatim() needs a reader of CSV, fixed width, regex lines or JSON Lines. For any other, give `to` a writer.",
    );
  }
  const packing: Packing<RecordForm> = {
    // These readers give every record an origin with its text.
    formOf: async (batch, index, scope) =>
      // Only its reader can open a file that is inside another.
      (sourceOf(from)?.format.unpacks && (await formOf(from, scope))) ||
      formAt(batch.origin?.(index) as Origin, kind, scope),
    pack: ({ origin }, index, form, out) => addLine(origin, index, form, out),
    unpack: (bodies) => bodies,
  };
  return { kind: "text", load: () => packing, writer: (form) => lineWriter(to.path, to.verbatim, form, piecesOf) };
}

function addLine(origins: Origins | undefined, index: number, form: RecordForm | undefined, out: ByteList): void {
  if (form && copyRecord(origins, index, form, out)) return void out.pushShort(form.lineEnd, NO_STOPS);
  const origin = origins?.(index) ?? { source: "the input" };
  throw malformedFile(
    origin,
    `this file's ${differingPart(origin, form)} is not the first file's, so their records cannot be mixed as they stand. ` +
      "Use a writer of items in place of verbatim().",
  );
}

function differingPart({ header, spelling }: Origin, form: RecordForm | undefined): string {
  if (header !== form?.header) return "header";
  if (spelling?.separator !== form?.separator) return "separator";
  return form?.lineEnd === "" ? "line end" : "decimal mark or date order";
}

/** Writes lines of UTF-8 as a file of `form`. The format's state is whether the file has its header. */
function lineWriter<Item>(
  path: string,
  options: FileWriterOptions,
  form: RecordForm | undefined,
  linesOf: (items: readonly Item[]) => Buffer[],
  layout?: unknown,
): ItemWriter<Item> {
  const heading = Buffer.from(form?.header === undefined ? "" : form.header + form.lineEnd);
  const output = (pieces: readonly Buffer[], isBegun: boolean): Output => {
    const all = isBegun ? pieces : [heading, ...pieces];
    return form?.encoding === undefined ? all : Buffer.concat(all).toString();
  };
  const format: OutputFormat<Item, boolean> = {
    layout,
    start: () => false,
    encode: (items, isBegun) => ({ output: output(linesOf(items), isBegun), state: true }),
    end: (isBegun) => output([], isBegun),
  };
  return fileWriter(path, { ...options, encoding: form?.encoding, bom: form?.bom }, "verbatim", () => format);
}
