import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { MAX_PARTITIONS, numbered, type Partitioner } from "../../item/partitioner.ts";
import { checkCount } from "../../values/option-checks.ts";
import { sourceOf } from "../input/file-reader.ts";
import { namesMany } from "../input/many-files-reader.ts";
import { isLineFormat } from "../lines/line-format.ts";
import { checkOptionNames } from "../option-names.ts";
import { cannotSplit, planParts, type FilePart, type LineSource } from "./part-plan.ts";
import { partReader, verifyParts } from "./part-reader.ts";

export interface FilePartsOptions {
  /** How many parts to make, if there are that many records. By default, four for each worker and none below 1 MiB. */
  readonly parts?: number | undefined;
}

/** A strategy for `partitioned`, and the readers that go with it. */
export interface FileParts<Item> extends Partitioner<FilePart> {
  /** Reads those of the file's items that are in `part`. */
  reader(part: FilePart): ItemReader<Item>;
}

/**
 * Divides the file of a CSV, JSON Lines, fixed-width or regex reader into parts of about one size, between records.
 * The plan and each part's reader both come from `reader`, so they cannot disagree about the format.
 */
export function fileParts<Item>(reader: ItemReader<Item>, options: FilePartsOptions = {}): FileParts<Item> {
  checkOptionNames("fileParts", options);
  checkCount(options.parts, "parts");
  if ((options.parts ?? 0) > MAX_PARTITIONS)
    throw new JobDefinitionError(`\`parts\` can be at most ${MAX_PARTITIONS}.`);
  const source = lineSourceOf(reader);
  return {
    async plan(scope) {
      if (namesMany(source.path)) throw notOneFile(source.path);
      return numbered(await planParts(source, options.parts, scope));
    },
    verify: (partitions, scope) => verifyParts(source, partitions, scope),
    reader(part) {
      if (part?.kind !== "file part" || part.path !== source.path) {
        throw new JobDefinitionError(
          `The reader of a part of ${source.path} needs the values that this strategy planned for it. If the path has ` +
            "changed since the plan was made, change it back, or run the job anew with a different identifying parameter.",
        );
      }
      // The cast holds because the part's reader has the format and the schema of `reader`.
      return partReader(source, part) as ItemReader<Item>;
    },
  };
}

function lineSourceOf(reader: ItemReader<unknown>): LineSource {
  const source = sourceOf(reader);
  if (!source) {
    throw new JobDefinitionError(
      "fileParts takes a reader as csvReader, jsonLinesReader, fixedWidthReader or regexReader gives it, as in " +
        "fileParts(csvReader(path, { fields })).",
    );
  }
  const { path, options, format } = source;
  if (typeof path !== "string") throw notOneFile(path.join(", "));
  if (!isLineFormat(format)) {
    const advice = "Copy it to JSON Lines or CSV in an earlier step, and split that.";
    throw cannotSplit(path, `a file of ${format.kind} cannot be read from the middle. ${advice}`);
  }
  if (format.indivisible) throw cannotSplit(path, format.indivisible);
  return { path, options, format };
}

function notOneFile(path: string): JobDefinitionError {
  return cannotSplit(path, "it is a glob or a list. Use eachFile() for one partition per file.");
}
