import { asRequestError, post } from "../api/client.ts";
import type { Launched, LaunchRequest } from "../api/types.ts";
import { route } from "../browser/route.ts";
import type { Store } from "../browser/store.ts";
import { openStarted } from "../executions/open-started.ts";
import { showError } from "../ui/toast.tsx";
import type { Draft } from "./drafts.ts";
import { fieldErrors } from "./field-errors.ts";
import { valueOf, type FormField } from "./fields.ts";
import { readPairs } from "./pairs.ts";

/** Stands for the parameters that the schema does not name, among the names of those that it does. */
export const OTHERS = "";

/**
 * Launches a draft, or has `send` do something else with it. Or it notes in it all that is wrong, and resolves to
 * false. `unreadable` names the fields in which the browser has found no day.
 */
export async function launch(
  job: string,
  fields: readonly FormField[],
  draft: Store<Draft>,
  unreadable: readonly string[],
  send = (request: LaunchRequest): Promise<unknown> => openStarted(job, () => post<Launched>("executions", request)),
): Promise<boolean> {
  const { entered, next } = draft.get();
  const { pairs, problem } = readPairs(entered.get(OTHERS)?.[0] ?? "");
  const own = new Map(problem === undefined ? [] : [[OTHERS, problem]]);
  const given = fields.flatMap((field) => {
    const texts = entered.get(field.name) ?? [];
    const value = valueOf(field, texts);
    if (unreadable.includes(field.name)) own.set(field.name, "Enter a whole day that exists.");
    else if (value === undefined && field.isRequired) own.set(field.name, "Enter a value.");
    return value === undefined ? [] : [[field.name, value] as const];
  });
  const request: LaunchRequest = { job, parameters: Object.fromEntries([...pairs, ...given]), next };
  const from = route.get();
  draft.set({ ...draft.get(), errors: own, refusal: undefined });
  try {
    // A form that is known to be wrong is still checked by the server, so that all its errors show at once.
    if (own.size > 0) await post("parameter-checks", request);
    else await send(request);
    return own.size === 0;
  } catch (thrown) {
    const error = asRequestError(thrown);
    const { byField, isWhole } = fieldErrors(error.message, error.status === 400 ? fields.map(({ name }) => name) : []);
    const now = draft.get();
    const errors = [...byField]
      .map(([name, message]) => [name, countingBlanks(message, entered.get(name) ?? [])] as const)
      .concat([...own])
      .filter(([name]) => now.entered.get(name) === entered.get(name));
    draft.set({ ...now, errors: new Map(errors), refusal: isWhole ? undefined : error });
    if (route.get() !== from) showError(error);
    return false;
  }
}

/** A blank row of a list is not sent, so the server's numbers pass over it. */
function countingBlanks(message: string, texts: readonly string[]): string {
  const rows = texts.flatMap((text, index) => (text === "" ? [] : [index + 1]));
  return message.replace(/(?<=^Item |; Item )\d+/g, (number) => String(rows[Number(number) - 1] ?? number));
}
