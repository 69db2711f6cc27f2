import { JobDefinitionError } from "../errors/errors.ts";
import { credentialsIn } from "../secrets/credentials.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { checkKeys } from "../values/option-checks.ts";
import { isPlainObject } from "../values/value-kinds.ts";

/** Where a job's files arrive. `batchwright poll` and `batchwright serve` run an instance for each. */
export interface Inbox<Params = Record<string, unknown>> {
  /** A glob or a path, in any store that can be listed. */
  readonly files: string;
  /** The parameter that is given each file's path. */
  readonly param: keyof Params & string;
  /**
   * When a file is whole: once it has been seen unchanged for this long, or once there is a file of the same name plus
   * the `marker`. The default is `"30s"`, and at once in S3, which shows no object before it is whole.
   */
  readonly ready?: Duration | { readonly marker: string } | undefined;
}

export function checkInbox(inbox: Inbox, nonIdentifying: readonly string[], what: string): void {
  const refuse = (why: string): Error => new JobDefinitionError(`${what}: ${why}.`);
  const isText = (value: unknown): boolean => typeof value === "string" && value !== "";
  if (!isPlainObject(inbox) || !isText(inbox.files) || !isText(inbox.param)) {
    throw refuse('inbox takes a glob and the name of a parameter, as in { files: "incoming/*.csv", param: "file" }');
  }
  checkKeys(inbox, ["files", "param", "ready"], `${what}: inbox`);
  const { files, param, ready }: Inbox = inbox;
  if (nonIdentifying.includes(param)) throw refuse(`the inbox's parameter "${param}" cannot be nonIdentifying`);
  if (credentialsIn(files).length > 0) {
    throw refuse(
      "inbox.files holds a credential, which is not stored, so no run could be resumed. Give it in `stores`",
    );
  }
  if (ready === undefined) return;
  if (typeof ready !== "object") return void milliseconds(ready, `${what}: inbox.ready`);
  if (!isText(ready?.marker) || !/^[\w.~-]+$/.test(ready.marker)) {
    throw refuse('inbox.ready is a time of rest, such as "1m", or the ending of a name, as in { marker: ".done" }');
  }
  checkKeys(ready, ["marker"], `${what}: inbox.ready`);
}
