import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import type { StepScope } from "../../domain/scope.ts";
import { stagedOutputsOf } from "../../domain/staged-outputs.ts";
import { makeDirectory } from "../../stores/local-disk.ts";
import { isRemote, placeOf } from "../../stores/paths.ts";
import { usesDisk } from "../../stores/store-of.ts";
import { Destination, type DestinationOptions, type SealedOutput } from "../output/destination.ts";
import { NO_CONTENT, type Content } from "../output/disk.ts";
import { destinationOf } from "../output/file-writer.ts";
import { LocalDestination } from "../output/local-destination.ts";
import { keptBlocks, repositoryStaging } from "../output/repository-staging.ts";
import { StagingArea } from "../output/staging-area.ts";
import type { Segmented, Staging } from "../output/staging.ts";

/** What is needed to find a finished part, and to check it. */
export type StoredPart = Content;

/** Where the parts of a merged output wait for the merge. */
export interface PartStore {
  /** The output's path, without credentials. */
  readonly output: string;
  where(scope: StepScope): string;
  /** Called as a partition starts. A file in the way of the output is refused before the work. */
  prepare(scope: StepScope): Promise<void>;
  destinationOf(number: number, scope: StepScope): Destination;
  partIn(sealed: SealedOutput, scope: StepScope): StoredPart;
  /** Whether any partition has started. */
  isBegun(scope: StepScope): Promise<boolean>;
  /** It throws at the end if the part is not as it was sealed. */
  blocksOf(part: StoredPart, number: number, scope: StepScope): AsyncIterable<Buffer>;
  remove(scope: StepScope): Promise<void>;
}

export function partStoreOf(path: string, options: DestinationOptions): PartStore {
  if (isRemote(path) || options.encrypt) return partsInRepository(path, options);
  const onDisk = partsOnDisk(path, options);
  const storeIn = (scope: StepScope): PartStore => (usesDisk(path, scope) ? onDisk : partsInRepository(path, options));
  return {
    output: path,
    where: (scope) => storeIn(scope).where(scope),
    prepare: (scope) => storeIn(scope).prepare(scope),
    destinationOf: (number, scope) => storeIn(scope).destinationOf(number, scope),
    partIn: (sealed, scope) => storeIn(scope).partIn(sealed, scope),
    isBegun: (scope) => storeIn(scope).isBegun(scope),
    blocksOf: (part, number, scope) => storeIn(scope).blocksOf(part, number, scope),
    remove: (scope) => storeIn(scope).remove(scope),
  };
}

/** Files in a hidden directory beside the output. */
function partsOnDisk(path: string, options: DestinationOptions): PartStore {
  const directoryOf = ({ step: { job, instanceId } }: StepScope): string => {
    const id = hash("sha256", `${job}/${instanceId}/${basename(path)}`, "hex").slice(0, 24);
    return join(dirname(resolve(path)), `.batchwright-${id}.parts`);
  };
  const fileOf = (number: number, scope: StepScope): string => join(directoryOf(scope), String(number));
  return {
    output: path,
    where: directoryOf,
    async prepare(scope) {
      // The parts of a private file are private.
      const mode = await new LocalDestination(path, options).claim(scope);
      await makeDirectory(directoryOf(scope));
      if (mode !== undefined) await chmod(directoryOf(scope), mode | ((mode & 0o444) >> 2));
    },
    destinationOf: (number, scope) => new LocalDestination(fileOf(number, scope), { overwrite: true }),
    partIn: ({ files: [{ size, crc } = NO_CONTENT] }) => ({ size, crc }),
    isBegun: async (scope) => existsSync(directoryOf(scope)),
    blocksOf: ({ size, crc }, number, scope) =>
      new StagingArea(path, scope.step.key).blocksOf([{ epoch: 0, size, crc }], () => fileOf(number, scope)),
    remove: (scope) => rm(directoryOf(scope), { recursive: true, force: true }),
  };
}

interface KeptPart extends Segmented {
  readonly stepKey: string;
}

/** A part stays in the repository as its chunks left it, so the store sees nothing before the merge. */
class KeptDestination extends Destination<SealedOutput<KeptPart>> {
  protected get place(): string {
    return this.path;
  }

  async open(scope: StepScope): Promise<Staging<SealedOutput<KeptPart>>> {
    const staging: Staging<SealedOutput<KeptPart>> = repositoryStaging(
      this.place,
      scope,
      async (files, closing, last) => {
        await staging.keep(closing, last);
        return { files: files.map(({ content }) => ({ ...content, stepKey: last.step.key })), replaces: [] };
      },
    );
    return staging;
  }

  async publish(): Promise<void> {}
}

function partsInRepository(path: string, options: DestinationOptions): PartStore {
  const place = placeOf(path);
  // The casts hold because these parts come only from a KeptDestination.
  return {
    output: place,
    where: () => "the repository",
    async prepare(scope) {
      await destinationOf(path, options).replaceable(scope);
      await stagedOutputsOf(scope).begin(place);
    },
    destinationOf: () => new KeptDestination(place, {}),
    partIn: ({ files: [part] }) => part as KeptPart,
    isBegun: (scope) => stagedOutputsOf(scope).isBegun(place),
    blocksOf: (part, _number, scope) =>
      keptBlocks({ place, stepKey: (part as KeptPart).stepKey, index: 0 }, part as KeptPart, scope),
    remove: (scope) => stagedOutputsOf(scope).remove(place),
  };
}
