export type Callback = (error: unknown, ...results: unknown[]) => void;

/** Takes the callback out of the arguments of a driver's method, where it may stand in the place of any that is optional. */
export function splitCallback(args: readonly unknown[]): [rest: unknown[], callback: Callback | undefined] {
  const at = args.findIndex((each) => typeof each === "function");
  return at < 0 ? [[...args], undefined] : [args.slice(0, at), args[at] as Callback];
}

/** Tells `callback` the outcome of `work`, in the caller's async context. */
export function callBack(work: () => Promise<readonly unknown[]>, callback: Callback): void {
  new Promise<readonly unknown[]>((resolve) => resolve(work())).then(
    (results) => callback(null, ...results),
    (error: unknown) => callback(error),
  );
}
