const pending = new Set<Promise<void>>();
let uncaught: { readonly error: unknown } | undefined;

/** Postpones the end of the process by an uncaught error, where no handler of the program's own would prevent it. */
function postpone(error: unknown): void {
  if (process.listenerCount("uncaughtException") === 1) uncaught ??= { error };
}

/** Keeps the process alive until `write` has ended, even if an error goes uncaught meanwhile. `write` must not reject. */
export function delayExit(write: Promise<void>): void {
  if (pending.size === 0) process.on("uncaughtException", postpone);
  const writing = write.then(() => {
    pending.delete(writing);
    if (pending.size > 0) return;
    process.off("uncaughtException", postpone);
    const due = uncaught;
    uncaught = undefined;
    if (due) {
      process.nextTick(() => {
        throw due.error;
      });
    }
  });
  pending.add(writing);
}

/** Waits for all that was given to {@link delayExit}, and resolves to whether there was any. */
export async function exitDelays(): Promise<boolean> {
  const hadAny = pending.size > 0;
  while (pending.size > 0) await Promise.all(pending);
  return hadAny;
}
