import { causeChain, messageOf } from "../errors/errors.ts";

/** Where libraries keep the error that they wrap: most in `cause`, TypeORM, Sequelize and Prisma in the others. */
const LINKS = ["cause", "driverError", "parent", "meta", "driverAdapterError"];

/**
 * Which of a transaction's `failures` the `thrown` error stands for, if it does not have that among its causes already.
 * Each failure is a refusal, or says what the driver's error in its `cause` means.
 */
export function failureBehind(thrown: unknown, failures: readonly unknown[]): Error | undefined {
  const links = new Set([thrown]);
  const messages = new Set<unknown>();
  for (const link of links) {
    if (typeof link !== "object" || link === null) continue;
    for (const name of LINKS) if (Reflect.get(link, name)) links.add(Reflect.get(link, name));
    // Prisma keeps only a description of the driver's error.
    if ("originalMessage" in link) messages.add(link.originalMessage);
  }
  const isBehind = (failure: unknown): failure is Error =>
    failure instanceof Error &&
    (links.has(failure) ||
      (failure.cause !== undefined && (links.has(failure.cause) || messages.has(messageOf(failure.cause)))));
  const failure = failures.findLast(isBehind);
  return causeChain(thrown).includes(failure) ? undefined : failure;
}
