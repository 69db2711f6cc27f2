import { join } from "node:path";
import { contentOf, isSame } from "../../output/content.ts";
import { StagingArea, type Staged } from "../../output/staging-area.ts";

/** The sorted runs of one visit to a step. Nobody writes to a run once it is committed, so any owner may read it. */
export interface Runs {
  readonly directory: string;
  /** The key of the step that writes them. */
  readonly key: string;
  readonly files: readonly Staged[];
}

export function areaOf({ directory, key }: Runs): StagingArea {
  return new StagingArea(join(directory, "(sorted runs)"), key);
}

export function pathsOf(runs: Runs): string[] {
  const area = areaOf(runs);
  return runs.files.map(({ epoch }, index) => area.path(epoch, index));
}

/** Fails unless each run holds what was committed. */
export async function verify(runs: Runs, signal: AbortSignal): Promise<void> {
  for (const [index, path] of pathsOf(runs).entries()) {
    signal.throwIfAborted();
    if (!isSame(await contentOf(path), runs.files[index])) throw areaOf(runs).damaged(path);
  }
}
