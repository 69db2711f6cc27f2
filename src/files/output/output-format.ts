import type { Awaitable } from "../../runtime/awaitable.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";

/** Text, which is written in the writer's `encoding`, or bytes, which are written as they are, or several of these. */
export type Output = string | Uint8Array | readonly (string | Uint8Array)[];

/**
 * Turns items into the bytes of a file. `State` is whatever it must remember, such as whether a comma is due. It is
 * stored with each commit and taken back on a rollback, so it is plain data, and is replaced, never changed.
 */
export interface OutputFormat<Item, State> {
  /** The options that must be the same throughout a file, as JSON keeps them. A restart with others is refused. */
  readonly layout?: unknown;
  /** The state of an empty file. When output rolls over, `previous` is the last state of the file before. */
  start(previous: State | undefined): State;
  /** The output for one or more items, after the file's opening if they are its first. */
  encode(items: readonly Item[], state: State): { readonly output: Output; readonly state: State };
  /** The file's closing, after its opening if it has no items. */
  end(state: State): Output;
  /**
   * For a format that cannot be cut and resumed. What `encode` and `end` gave is then only a spool, and this makes the
   * real file from it when the step is sealed. `spool` is that file's path.
   */
  convert?(spool: string, state: State, scope: StepScope): AsyncIterable<Output>;
  /** Called in the commit that seals the step, with the state of the last file. */
  report?(state: State, scope: StepScope): void;
}

/** Makes a format when its step starts, which is the time to load a library. */
export type OpenOutputFormat<Item, State> = (scope: StepScope) => Awaitable<OutputFormat<Item, State>>;

export function layoutChanged(path: string): JobDefinitionError {
  return new JobDefinitionError(
    `Part of ${path} is already committed in another layout: the writer's columns, widths, separator or encoding have ` +
      "changed. Change them back, or run the job anew with a different identifying parameter.",
  );
}
