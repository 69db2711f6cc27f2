import { types } from "node:util";
import {
  BatchError,
  causeChain,
  codeOf,
  DatabaseError,
  type DatabaseErrorKind,
  DataError,
  JobDefinitionError,
} from "../errors/errors.ts";
import type { ErrorMatcher } from "./policies.ts";

export function matches(matcher: ErrorMatcher, error: unknown): boolean {
  if (typeof matcher !== "function") return matcher.some((each) => matches(each, error));
  // Classes and predicates are both functions. Some libraries' error classes do not extend Error, but all are `class`es.
  const isClass = matcher === Error || matcher.prototype instanceof Error || /^class\b/.test(String(matcher));
  // A predicate that says "anything but X" would be true of an X's cause, so it is given the error alone.
  if (!isClass) return (matcher as (error: unknown) => boolean)(error);
  return causeChain(error).some((link) => link instanceof matcher);
}

export function checkMatcher(matcher: ErrorMatcher | undefined, what: string): void {
  if ([matcher].flat().some(types.isAsyncFunction)) {
    throw new JobDefinitionError(`${what}: the predicate for on must not be async, since any promise counts as true.`);
  }
  if (matcher === undefined || [matcher].flat().every((each) => typeof each === "function")) return;
  throw new JobDefinitionError(`${what}: on takes error classes, as in [TypeError], or a predicate.`);
}

export function databaseErrorKind(error: unknown): DatabaseErrorKind | undefined {
  return causeChain(error).find((link) => link instanceof DatabaseError)?.kind;
}

/** Whether the record is at fault: it did not parse, failed a schema, or broke a constraint. */
export function isDataError(error: unknown): boolean {
  const isSchemaError = (link: unknown): boolean =>
    link instanceof Error && "issues" in link && Array.isArray(link.issues);
  return (
    databaseErrorKind(error) === "data" ||
    causeChain(error).some((link) => link instanceof DataError || isSchemaError(link))
  );
}

/** Whether the same transaction may succeed if it is tried again: after a deadlock or a lost connection. */
export function isTransient(error: unknown): boolean {
  const kind = databaseErrorKind(error);
  return kind === "conflict" || kind === "connection";
}

const MACHINE_FAULT =
  /^(ENOSPC|EDQUOT|EIO|EROFS|EMFILE|ENFILE|ENOMEM|EPIPE|ECONN\w+|ENET\w+|EHOST\w+|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|UND_ERR_(SOCKET|CONNECT_TIMEOUT))$/;

/** Whether the error says nothing about the record in hand, so that skipping would throw good records away. */
export function isInfrastructureError(error: unknown): boolean {
  return causeChain(error).some((link) => {
    if (link instanceof DatabaseError) return link.kind !== "data" && link.kind !== "raised";
    if (link instanceof BatchError) return !(link instanceof DataError);
    return MACHINE_FAULT.test(codeOf(link) ?? "");
  });
}
