import { useState } from "preact/hooks";
import { asRequestError, type RequestError } from "./client.ts";

/** Whether the task is under way, and what starts it. */
export function useTask(task: () => Promise<void>, onError: (error: RequestError) => void): [boolean, () => void] {
  const [isBusy, setBusy] = useState(false);
  const start = (): void => {
    if (isBusy) return;
    setBusy(true);
    void task()
      .catch((error: unknown) => onError(asRequestError(error)))
      .finally(() => setBusy(false));
  };
  return [isBusy, start];
}
