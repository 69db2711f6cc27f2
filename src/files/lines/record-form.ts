import { WorkingContext } from "../../domain/execution-context.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { Origin } from "../../errors/errors.ts";
import type { FindForm, RecordForm } from "../../item/raw-records.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { asciiSample } from "../ebcdic.ts";
import { pathOfSource } from "../input/bound-file.ts";
import type { FileSource } from "../input/file-reader.ts";
import { InputFile } from "../input/input-file.ts";
import { filesToRead } from "../input/input-list.ts";
import { openFormat } from "../input/open-format.ts";
import { refusePackaged } from "../packaging/recognition.ts";
import { UTF_8 } from "../text-encoding.ts";
import { LineEnds } from "./line-ends.ts";

/** The kinds of reader whose records make a file when they follow each other. */
export const LINE_KINDS = ["csv", "fixed width", "regex", "json lines"];

const SAMPLE_SIZE = 64 * 1024;

/** The form of the file that a record of one of {@link LINE_KINDS} came from. */
export async function formAt(origin: Origin, kind: string, scope: StepScope): Promise<RecordForm> {
  const opened = await InputFile.open(pathOfSource(origin.source, scope), scope, { bufferSize: SAMPLE_SIZE });
  return closeAfter(opened, (file) => formIn(file, origin, kind));
}

async function formIn(
  file: InputFile,
  { line = 1, header, spelling, encoding, raw = "" }: Origin,
  kind: string,
): Promise<RecordForm> {
  await refusePackaged(file);
  await file.fillTo(SAMPLE_SIZE);
  const sample = asciiSample(file.pending.subarray(0, SAMPLE_SIZE), encoding);
  // Without its zeros, UTF-16 has the line ends of any other encoding.
  const text = sample.toString("latin1").replaceAll("\0", "");
  // One line that is longer than two records is a file without line ends.
  const isUnbroken = kind === "fixed width" && text.length >= 2 * raw.length && !/[\r\n]/.test(text.trimEnd());
  const newline = LineEnds.usedIn(sample, encoding?.startsWith("utf") ? encoding : UTF_8);
  const lastLine = line + raw.split("\n").length - 1;
  const lineEnd = isUnbroken ? "" : newline === "\n" && hasReturn(sample, encoding, lastLine) ? "\r\n" : newline;
  const bom = /^(ï»¿|ÿþ|þÿ)/.test(text) && (encoding ?? UTF_8).startsWith("utf");
  return { header, separator: spelling?.separator, columns: spelling?.columns, encoding, bom, lineEnd };
}

/**
 * Whether a carriage return precedes the line feed of `line`, or of the last line that ends in the sample. Any other line
 * might end inside a quoted value, whose line ends need not be the file's.
 */
function hasReturn(sample: Buffer, encoding: string | undefined, line: number): boolean {
  const text = encoding?.startsWith("utf-16") ? new TextDecoder(encoding).decode(sample) : sample.toString("latin1");
  const ended = text.split("\n").slice(0, -1);
  return (ended[line - 1] ?? ended.at(-1))?.endsWith("\r") ?? false;
}

/** The form of a reader's first record, which is read for this apart from the step's own reading. */
export async function firstForm({ path, options, format }: FileSource, scope: StepScope): ReturnType<FindForm> {
  const { kind } = format;
  // A format notes its header record in the context, where a restart may have that of a later file.
  const apart = { ...scope, context: new WorkingContext() };
  for (const each of await filesToRead(path, options, scope)) {
    const form = await closeAfter(await InputFile.open(each, scope, { bufferSize: SAMPLE_SIZE }), async (file) =>
      closeAfter(await openFormat(file, format, undefined, apart), async (open) => {
        const origin = (await open.read(1))?.origin?.(0);
        if (!origin) return undefined;
        return (
          open.withContent?.((inner) => formIn(inner, origin, kind)) ?? formAt({ ...origin, source: each }, kind, scope)
        );
      }),
    );
    if (!form) continue;
    const { quote, escape, nullAs } = options as NonNullable<RecordForm["dialect"]>;
    return {
      ...form,
      kind,
      ...(kind === "csv" && { dialect: { quote, escape, nullAs } }),
    };
  }
  return undefined;
}
