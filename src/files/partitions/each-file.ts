import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError, messageOf } from "../../errors/errors.ts";
import type { Partitioner } from "../../item/partitioner.ts";
import { isMissing } from "../../stores/inputs.ts";
import { realPlaceOf } from "../../stores/local-files.ts";
import { nameOf, placeOf, shown } from "../../stores/paths.ts";
import { usesDisk } from "../../stores/store-of.ts";
import type { FileReaderOptions, InputPath } from "../input/file-reader.ts";
import { noSuchFile, unreadableFile } from "../input/input-errors.ts";
import { checkInputPath, filesToRead } from "../input/input-list.ts";
import type { FileShare } from "../input/many-files-reader.ts";
import { checkOptionNames } from "../option-names.ts";
import { fold, nameFor } from "../steps/output-names.ts";

export type EachFileOptions = Pick<FileReaderOptions, "allowNoFiles">;

/** A partition's name is a part of its step's, whose length is limited. */
const NAME_BYTES = 60;

/**
 * A strategy with one partition for each file of a glob or a list, in the order in which a reader would take them.
 * A partition is named after its file, without the extension, and no two names are the same on any file system.
 */
export function eachFile(path: InputPath, options: EachFileOptions = {}): Partitioner<FileShare<"file">> {
  checkInputPath(path);
  checkOptionNames("eachFile", options);
  return {
    // A group ends with its file.
    keepsGroups: "keys repeat",
    async plan(scope) {
      const files = await filesToRead(path, options, scope);
      await checkDistinct(files, scope);
      // A list has not been looked for yet.
      for (const file of typeof path === "string" ? [] : files.filter((each) => !usesDisk(each, scope))) {
        if (await isMissing(file, scope)) throw noSuchFile(shown(file));
      }
      const taken = new Set<string>();
      return new Map(
        files.map((file) => {
          const name = nameFor(
            nameOf(file).replace(/(?<=.)\.[^.]+(\.gz)?$/i, ""),
            (folded) => taken.has(folded),
            NAME_BYTES,
          );
          taken.add(fold(name));
          return [name, { kind: "file", path: file }];
        }),
      );
    },
  };
}

async function checkDistinct(files: readonly string[], scope: StepScope): Promise<void> {
  const seen = new Map<string, string>();
  for (const file of files) {
    const real = !usesDisk(file, scope)
      ? placeOf(file)
      : await realPlaceOf(file).catch((cause: unknown) => {
          throw unreadableFile(file, `it cannot be opened (${messageOf(cause)}).`, { cause });
        });
    const earlier = seen.get(real);
    if (earlier !== undefined)
      throw new JobDefinitionError(
        `${shown(earlier)} and ${shown(file)} are one file, which two partitions would read. Leave one out.`,
      );
    seen.set(real, file);
  }
}
