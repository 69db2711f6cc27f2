import { hash } from "node:crypto";
import { replayNumberOf } from "../../domain/job-parameters.ts";
import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { recorded } from "../../item/recorded-writers.ts";
import { isRemote, isWebAddress, nameOf, parseRemote, shown } from "../../stores/paths.ts";
import { checkText } from "../../values/option-checks.ts";
import { refuseOption } from "../option-names.ts";
import { isGzipName, packagingOf } from "../packaging/output-packaging.ts";
import { loadEncoding } from "../text-encoding.ts";
import type { Destination, DestinationOptions, SealedOutput } from "./destination.ts";
import { LocalDestination } from "./local-destination.ts";
import { refusingOffTypeValues } from "./off-type-values.ts";
import { titlesOf, withColumnCheck, type Columns, type OpenOutputFormat } from "./output-format.ts";
import { RemoteDestination } from "./remote-destination.ts";
import { openStaged, type OutputInProgress } from "./staged-writer.ts";

/** What every file writer takes. */
export interface FileWriterOptions extends DestinationOptions {
  /** Whether to compress. By default, if the path ends in `.gz`. */
  readonly gzip?: boolean | undefined;
}

/** What every writer of text takes. */
export interface TextWriterOptions extends FileWriterOptions {
  /** The default is UTF-8. A character that the encoding lacks is an error. */
  readonly encoding?: string | undefined;
  /** Whether to start with a byte order mark, by which Excel knows Unicode. */
  readonly bom?: boolean | undefined;
}

const ownOpens = new WeakSet<object>();

/** Notes that a writer is a file writer of ours, which is `pipelined` and asks for no idempotency key. */
export function asFileWriter<Writer extends { readonly open: object }>(writer: Writer): Writer {
  ownOpens.add(writer.open);
  return recorded(writer);
}

/** False for a job's wrapper around one, if that has an `open` of its own. */
export function isFileWriter(writer: { readonly open: object }): boolean {
  return ownOpens.has(writer.open);
}

export function destinationOf(path: string, options: DestinationOptions): Destination {
  checkText(path, "The path of an output file");
  if (isWebAddress(path)) throw new JobDefinitionError(`Cannot write ${shown(path)}: a web address can only be read.`);
  if (!isRemote(path)) return new LocalDestination(path, options);
  if (nameOf(path) === "" || parseRemote(path).name === "")
    throw new JobDefinitionError(`Cannot write ${shown(path)}: it names no file.`);
  return new RemoteDestination(path, options);
}

/** For example `out.replay-12.csv.gz`. */
function replayPath(path: string, instanceId: number): string {
  return path.replace(/(\.[a-z]\w*)*$/i, (endings) => `.replay-${instanceId}${endings}`);
}

/** A writer of any format, whose file survives a kill at any instant and appears only when it is whole. */
export function fileWriter<Item, State>(
  path: string,
  options: TextWriterOptions & { readonly columns?: Columns<Item> | undefined },
  kind: string,
  openFormat: OpenOutputFormat<Item, State>,
  ofPart?: Destination,
): ItemWriter<Item> {
  const destination = ofPart ?? destinationOf(path, options);
  refuseOption(options, "schema", "A writer takes no `schema`. Give it to the reader, or check items in a processor.");
  const packaging = packagingOf(path, options, kind);
  const { gzip = isGzipName(path, options), itemsPerFile = Infinity, writeEmpty = true, encoding, bom } = options;
  if (bom && !/^utf/i.test(encoding ?? "utf"))
    throw new JobDefinitionError(`${encoding} has no byte order mark: drop \`bom\`.`);
  // A replay leaves the step's file as it was published, and writes one of its own if it has any item.
  const placeFor = (scope: StepScope): { destination: Destination; writeEmpty: boolean } =>
    replayNumberOf(scope.params) === undefined
      ? { destination: destination.in(scope), writeEmpty }
      : {
          destination: destinationOf(replayPath(path, scope.step.instanceId), { ...options, overwrite: false }),
          writeEmpty: false,
        };
  // The engine opens a writer only with what `flush` gave, and publishes only what `finish` gave.
  const writer: ItemWriter<Item, OutputInProgress<State> | SealedOutput> = {
    kind: gzip ? `${kind} in gzip` : kind,
    replayable: true,

    async open(state, scope) {
      const { name, encode } = await loadEncoding(encoding);
      const bomBytes = bom ? encode("\uFEFF") : undefined;
      const plain = await refusingOffTypeValues(await openFormat(scope), kind, scope);
      const columns = titlesOf({ columns: options.columns });
      // A restart does not know which keys the committed items had.
      const format = columns && !state ? withColumnCheck(plain, shown(path), [...columns.keys()]) : plain;
      const transform = await packaging?.load();
      const settings = [name, format.layout, ...(packaging ? ["packaged"] : [])];
      const layout = hash("sha256", JSON.stringify(settings), "base64url").slice(0, 11);
      const setup = { ...placeFor(scope), format, transform, encode, bomBytes, gzip, itemsPerFile, layout };
      return openStaged(setup, state as OutputInProgress<State> | undefined, scope);
    },

    async publish(state, scope) {
      const { destination: own } = placeFor(scope);
      // A partition's part is no output yet.
      if (!ofPart) await own.recordForUndo(state as SealedOutput, scope);
      await own.publish(state as SealedOutput, scope);
    },
  };
  // A sort keeps its runs beside the output, and a merge makes writers of the same format for its parts.
  return Object.assign(asFileWriter(writer), { path, definition: { options, kind, openFormat } });
}
