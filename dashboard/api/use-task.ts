import { useState } from "preact/hooks";
import { store } from "../browser/store.ts";
import { asRequestError, type RequestError } from "./client.ts";

/** Rises as each task begins, which outdates what was said of the one before. */
export const tasksBegun = store(0);

/** Whether the task is under way, and what starts it. */
export function useTask(task: () => Promise<void>, onError: (error: RequestError) => void): [boolean, () => void] {
  const [isBusy, setBusy] = useState(false);
  const start = (): void => {
    if (isBusy) return;
    setBusy(true);
    tasksBegun.set(tasksBegun.get() + 1);
    void task()
      .catch((error: unknown) => onError(asRequestError(error)))
      .finally(() => setBusy(false));
  };
  return [isBusy, start];
}
