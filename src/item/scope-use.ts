type Code = (...args: never[]) => unknown;

const NAME = String.raw`[\w$]+`;
/** A pattern that takes named members, and not the rest. */
const MEMBERS = String.raw`\{[\w$\s,:]*\}`;

/** The start of a function with at most two plain parameters. It captures the second, if that is a name. */
const PARAMETERS = new RegExp(
  String.raw`^(?:(?:async\s+)?${NAME}\s*=>|[\w$\s*]*\(\s*(?:(?:${NAME}|${MEMBERS}|\[[\w$\s,]*\])\s*` +
    String.raw`(?:,\s*(?:(${NAME})|${MEMBERS})?\s*)?,?\s*)?\))`,
);

const forwarded = new WeakMap<Code, readonly Code[]>();

/** Notes that `wrapper` gives its scope to nothing but `targets`. */
export function forwarding<Wrapper extends Code>(targets: readonly Code[], wrapper: Wrapper): Wrapper {
  forwarded.set(wrapper, targets);
  return wrapper;
}

/** Whether {@link forwarding} shows that the scope of `code`, and so its transaction, reaches no code of the job's. */
export function keepsScope(code: Code): boolean {
  return forwarded.get(code)?.every(keepsScope) ?? false;
}

/**
 * Whether a processor or a write function may hand its whole scope to other code, as `idempotencyKey` needs. It is false
 * only where the text shows that it takes none, or just members of it.
 */
export function passesScopeOn(code: Code): boolean {
  const targets = forwarded.get(code);
  if (targets) return targets.some(passesScopeOn);
  const text = Function.prototype.toString.call(code);
  const head = PARAMETERS.exec(text);
  if (!head || /\barguments\b|\[native code\]/.test(text)) return true;
  const scope = head[1]?.replaceAll("$", "\\$");
  if (scope === undefined) return false;
  const body = text.slice(head[0].length).replaceAll(new RegExp(String.raw`${MEMBERS}\s*=\s*${scope}\s*;`, "g"), "");
  return new RegExp(String.raw`(?<![\w$])${scope}(?![\w$]|\s*\.\s*[\w$])`).test(body);
}
