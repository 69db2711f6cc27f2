import { JobDefinitionError, type Origin } from "../../../errors/errors.ts";
import type { ItemReader } from "../../../item/item-reader.ts";
import type { ItemWriter } from "../../../item/item-writer.ts";
import { closeAfter } from "../../../runtime/awaitable.ts";
import { checkKeys } from "../../../values/option-checks.ts";
import { withoutCommaNote } from "../../csv/comma-note.ts";
import { malformedFile } from "../../input/input-errors.ts";
import { InputFile } from "../../input/input-file.ts";
import { LineEnds } from "../../lines/line-ends.ts";
import { fileWriter, type FileWriterOptions } from "../../output/file-writer.ts";
import type { Output, OutputFormat } from "../../output/output-format.ts";
import { UTF_8 } from "../../text-encoding.ts";
import { piecesOf, type Span } from "./packed-record.ts";
import type { Packing, SortCodec } from "./sort-step.ts";

/** A file for a sort's records as they stood in its input. */
export interface Verbatim {
  readonly path: string;
  readonly verbatim: FileWriterOptions;
}

/**
 * Where `sortStep` is to copy each record as it stood, below the same row of titles and in the same encoding. It is the
 * fastest way to sort CSV, fixed width, regex lines and JSON Lines, and the reader need declare only the key fields.
 */
export function verbatim(path: string, options: FileWriterOptions = {}): Verbatim {
  checkKeys(options, ["gzip", "itemsPerFile", "overwrite"], "verbatim");
  return { path, verbatim: options };
}

/** How the first input file was saved. */
interface FileForm {
  readonly header: string | undefined;
  readonly encoding: string | undefined;
  readonly bom: boolean;
  readonly lineEnd: string;
}

/** The kinds of reader whose records make a file when they follow each other. */
const LINE_KINDS = ["csv", "fixed width", "regex", "json lines"];

/** Encodes each record as its raw text and line end. */
export function verbatimCodec({ kind = "" }: ItemReader<unknown>, to: Verbatim): SortCodec<FileForm> {
  if (!LINE_KINDS.includes(kind)) {
    throw new JobDefinitionError(
      "verbatim() needs a reader of CSV, fixed width, regex lines or JSON Lines. For any other, give `to` a writer.",
    );
  }
  const writer = (form: FileForm | undefined): ItemWriter<Span> =>
    fileWriter(to.path, { ...to.verbatim, encoding: form?.encoding, bom: form?.bom }, "verbatim", () => format(form));
  // Wrong options are reported where the step is defined.
  writer(undefined);
  let [noted, plain]: (string | undefined)[] = [];
  const inFile = (header: string | undefined): string | undefined => {
    if (header !== noted) [noted, plain] = [header, withoutCommaNote(header)];
    return plain;
  };
  // These readers give every record an origin with its text.
  const packing: Packing<FileForm> = {
    formOf: (batch, index) => formOf(batch.origin?.(index) as Origin, kind),
    pack(batch, index, { header, lineEnd }, out) {
      const origin = batch.origin?.(index) as Origin;
      if (inFile(origin.header) !== header) {
        const reason = "this file's header is not the first file's, so their records cannot be mixed as they stand.";
        throw malformedFile(origin, `${reason} Give \`to\` a writer in place of verbatim().`);
      }
      out.pushText(origin.raw ?? "");
      out.pushPlain(lineEnd);
    },
    unpack: (bodies) => bodies,
  };
  return { kind: "text", load: () => packing, writer };
}

const SAMPLE_SIZE = 64 * 1024;

async function formOf({ source, header, encoding, raw = "" }: Origin, kind: string): Promise<FileForm> {
  return closeAfter(await InputFile.open(source, SAMPLE_SIZE), async (file) => {
    await file.fillTo(SAMPLE_SIZE);
    const sample = file.pending.subarray(0, SAMPLE_SIZE);
    // Without its zeros, UTF-16 has the line ends of any other encoding.
    const text = sample.toString("latin1").replaceAll("\0", "");
    // One line that is longer than two records is a file without line ends.
    const isUnbroken = kind === "fixed width" && text.length >= 2 * raw.length && !/[\r\n]/.test(text.trimEnd());
    const newline = LineEnds.usedIn(sample, encoding ?? UTF_8);
    const lineEnd = isUnbroken ? "" : newline === "\n" && text.includes("\r\n") ? "\r\n" : newline;
    const bom = /^(ï»¿|ÿþ|þÿ)/.test(text) && (encoding ?? UTF_8).startsWith("utf");
    return { header: withoutCommaNote(header), encoding, bom, lineEnd };
  });
}

/** Its state is whether the file has its header. */
function format(form: FileForm | undefined): OutputFormat<Span, boolean> {
  const heading = Buffer.from(form?.header === undefined ? "" : form.header + form.lineEnd);
  const output = (pieces: readonly Buffer[], isBegun: boolean): Output => {
    const bytes = Buffer.concat(isBegun ? pieces : [heading, ...pieces]);
    return form?.encoding === undefined ? bytes : bytes.toString();
  };
  return {
    start: () => false,
    encode: (bodies, isBegun) => ({ output: output(piecesOf(bodies), isBegun), state: true }),
    end: (isBegun) => output([], isBegun),
  };
}
