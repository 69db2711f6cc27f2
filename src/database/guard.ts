/** What a driver's guarded connection is built on. `recovers` marks a statement that rolls back to a savepoint. */
export interface Guard {
  /** The statements to run in place of `script`. It throws if one of them would end the transaction. */
  vet(script: string): { readonly text: string; readonly recovers: boolean }[];
  /** Keeps the transaction from committing, and returns the error to throw. */
  refuse(message: string): Error;
  lend<T>(use: (native: unknown) => Promise<T>, recovers: boolean): Promise<T>;
  lendNow<T>(use: (native: unknown) => T, recovers: boolean): T;
}
