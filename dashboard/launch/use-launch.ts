import { useState } from "preact/hooks";
import { post, type RequestError } from "../api/client.ts";
import type { Launched, LaunchRequest } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { go, href } from "../browser/route.ts";
import { fieldErrors } from "./field-errors.ts";
import { valueOf, type FormField } from "./fields.ts";
import { readPairs } from "./pairs.ts";

/** Stands for the parameters that the schema does not name, among the names of those that it does. */
export const OTHERS = "";

/** Why the last launch did not happen: by field, or as a whole. */
export interface Problems {
  readonly byField: ReadonlyMap<string, string>;
  readonly refusal?: RequestError | undefined;
}

export interface Draft {
  readonly job: string;
  readonly fields: readonly FormField[];
  readonly entered: ReadonlyMap<string, readonly string[]>;
  readonly next: boolean;
}

/** Launches what has been entered, and opens the execution. */
export function useLaunch({ job, fields, entered, next }: Draft): {
  problems: Problems;
  isBusy: boolean;
  launch: () => void;
} {
  const [problems, setProblems] = useState<Problems>({ byField: new Map() });

  async function send(): Promise<void> {
    const { pairs, problem } = readPairs(entered.get(OTHERS)?.[0] ?? "");
    const byField = new Map(problem === undefined ? [] : [[OTHERS, problem]]);
    const given = fields.flatMap((field) => {
      const value = valueOf(field, entered.get(field.name) ?? []);
      if (value === undefined && field.isRequired) byField.set(field.name, "Enter a value.");
      return value === undefined ? [] : [[field.name, value] as const];
    });
    setProblems({ byField });
    if (byField.size > 0) return;
    const request: LaunchRequest = { job, parameters: Object.fromEntries([...pairs, ...given]), next };
    go(href(["executions", (await post<Launched>("executions", request)).executionId]));
  }

  function place(error: RequestError): void {
    const names = error.status === 400 ? fields.map(({ name }) => name) : [];
    const { byField, isWhole } = fieldErrors(error.message, names);
    setProblems({ byField, refusal: isWhole ? undefined : error });
  }

  const [isBusy, launch] = useTask(send, place);
  return { problems, isBusy, launch };
}
