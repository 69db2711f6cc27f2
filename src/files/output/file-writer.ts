import { hash } from "node:crypto";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { refuseOption } from "../option-names.ts";
import { loadEncoding } from "../text-encoding.ts";
import { Destination, type DestinationOptions, type SealedOutput } from "./destination.ts";
import { titlesOf, withColumnCheck, type Columns, type OpenOutputFormat } from "./output-format.ts";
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

/** A writer of any format, whose file survives a kill at any instant and appears only when it is whole. */
export function fileWriter<Item, State>(
  path: string,
  options: TextWriterOptions & { readonly columns?: Columns<Item> | undefined },
  kind: string,
  openFormat: OpenOutputFormat<Item, State>,
): ItemWriter<Item> {
  refuseOption(options, "schema", "A writer takes no `schema`. Give it to the reader, or check items in a processor.");
  const destination = new Destination(path, options);
  const { gzip = /\.gz$/i.test(path), itemsPerFile = Infinity, encoding, bom } = options;
  if (bom && !/^utf/i.test(encoding ?? "utf"))
    throw new JobDefinitionError(`${encoding} has no byte order mark: drop \`bom\`.`);
  // The engine opens a writer only with what `flush` gave, and publishes only what `finish` gave.
  const writer: ItemWriter<Item, OutputInProgress<State> | SealedOutput> = {
    kind: gzip ? `${kind} in gzip` : kind,

    async open(state, scope) {
      const mode = await destination.claim(scope);
      const { name, encode } = await loadEncoding(encoding);
      const bomBytes = bom ? encode("\uFEFF") : undefined;
      const plain = await openFormat(scope);
      const columns = titlesOf({ columns: options.columns });
      // A restart does not know which keys the committed items had.
      const format = columns && !state ? withColumnCheck(plain, path, [...columns.keys()]) : plain;
      const layout = hash("sha256", JSON.stringify([name, format.layout]), "base64url").slice(0, 11);
      const setup = { destination, format, encode, bomBytes, gzip, itemsPerFile, layout };
      return openStaged(setup, state as OutputInProgress<State> | undefined, mode, scope);
    },

    publish: (state, scope) => destination.publish(state as SealedOutput, scope),
  };
  // A sort keeps its runs beside the output, and a merge makes writers of the same format for its parts.
  return Object.assign(writer, { path, definition: { options, kind, openFormat } });
}
