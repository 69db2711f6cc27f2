/** What a running job does on SIGINT or SIGTERM. */
type Handler = (signal: NodeJS.Signals) => void;

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** How long a program gets to wind up by itself after its jobs have stopped. */
const WIND_UP_MS = 5000;

// Signals belong to the process, so this is the one piece of state that all launchers share.
const handlers = new Set<Handler>();
let received: NodeJS.Signals | undefined;

function dispatch(signal: NodeJS.Signals): void {
  // A program with a handler of its own decides by itself when to exit.
  if (process.listenerCount(signal) === 1) received = signal;
  for (const handler of handlers) handler(signal);
}

/**
 * Calls `handler` on SIGINT and SIGTERM until the returned function is called. Listening keeps a signal from ending
 * the process, so one that lingers after its jobs have stopped is sent the signal again.
 */
export function onProcessSignal(handler: Handler): () => void {
  if (handlers.size === 0) for (const signal of SIGNALS) process.on(signal, dispatch);
  handlers.add(handler);
  return () => {
    if (!handlers.delete(handler) || handlers.size > 0) return;
    for (const signal of SIGNALS) process.off(signal, dispatch);
    const signal = received;
    received = undefined;
    if (signal) setTimeout(() => process.kill(process.pid, signal), WIND_UP_MS).unref();
  };
}
