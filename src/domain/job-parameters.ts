import { createHash } from "node:crypto";
import { JobParametersError } from "../errors/errors.ts";
import { credentialsIn, hideCredentials, replaceStrings, URL_PASSWORD } from "../secrets/credentials.ts";
import { keepHidden, readSecret, variableWithin } from "../secrets/redact.ts";
import { noteCredentials, tolerateCredentials, tolerateFields } from "../secrets/references.ts";
import { decode, describeRefusal, encode } from "../values/codec.ts";
import type { OtherKeys } from "../values/key-types.ts";
import { READERS, readLists, readShown } from "../values/text-readings.ts";
import { isPlainObject } from "../values/value-kinds.ts";

/** A job's parameters, by name. */
export type JobParameters = Readonly<Record<string, unknown>> & OtherKeys;

/** The identifying parameter that numbers the instances which are launched as "the next one". */
export const RUN_ID = "run.id";

/** The identifying parameter that ties a nested job's instance to one visit of the step that runs it. */
export const PARENT = "parent.step";

/** The identifying parameter that holds the time for which a run was scheduled. */
export const SCHEDULED_TIME = "schedule.time";

/** The parameters of a replay: the id of the instance whose rejects it has, and its number among that one's replays. */
export const [REPLAY_OF, REPLAY_NUMBER] = ["replay.of", "replay.number"];

/** Undefined unless these are the parameters of a replay. */
export function replayNumberOf(params: JobParameters): number | undefined {
  const number = params[REPLAY_NUMBER];
  return typeof number === "number" ? number : undefined;
}

/**
 * The text of a `secret` is the name of its environment variable. That of a `redacted` parameter has stars for what
 * looked like a password or a token.
 */
export type ParameterType = "string" | "number" | "bigint" | "boolean" | "date" | "encoded" | "redacted" | "secret";

/** A parameter in the canonical form in which it is stored and compared. */
export interface JobParameter {
  readonly name: string;
  readonly type: ParameterType;
  readonly text: string;
  /** Whether a different value makes a different JobInstance. */
  readonly identifying: boolean;
  /** The real value of a redacted token, which goes into the instance's key in place of `text`. It is never stored. */
  readonly hiddenText?: string;
  /** The type that goes with `hiddenText`, where that is not `string`. */
  readonly hiddenType?: ParameterType;
}

const PASSWORD_NAME = /passw(or)?d$/i;
const TOKEN_NAME = /(token|secret|passphrase|pwd|credentials?|(api|access|private|secret)[_.-]?key)$/i;

/** Whether a text parameter of this name is kept out of the repository although no job declares it a secret. */
export function isSecretName(name: string): boolean {
  return PASSWORD_NAME.test(name) || TOKEN_NAME.test(name);
}

/** The canonical form of each parameter that has a value, in order of name. `secrets` is the job's option. */
export function toStoredParameters(
  params: JobParameters,
  nonIdentifying: readonly string[],
  secrets: Readonly<Record<string, string | false | undefined>> = {},
): JobParameter[] {
  return Object.keys(params)
    .filter((name) => params[name] !== undefined)
    .sort()
    .map((name): JobParameter => {
      if (name.length > 100) throw new JobParametersError(`Parameter name "${name}" is longer than 100 characters.`);
      const declared = Object.hasOwn(secrets, name) ? secrets[name] : undefined;
      if (declared) return { name, type: "secret", text: declared, identifying: false };

      const { type, text } = canonical(name, params[name]);
      const identifying = !nonIdentifying.includes(name);
      if (type === "string" && declared !== false && isSecretName(name)) {
        keepHidden(text);
        // A page token or a customer's token can be all that tells two instances apart, so it still identifies.
        return { name, type: "redacted", text: "***", identifying, ...(TOKEN_NAME.test(name) && { hiddenText: text }) };
      }
      if (declared === false) tolerateFields({ [name]: params[name] });
      const stored = withoutCredentials(params[name], { name, type, text, identifying }, declared === false);
      const variable = variableWithin(stored.text);
      if (variable === undefined) return stored;
      throw new JobParametersError(`Parameter "${name}" holds the secret in ${variable}, and would be stored.`);
    });
}

/** A token in a URL still identifies, as one under its own name does. `isPlain` leaves all but passwords as they are. */
function withoutCredentials(value: unknown, parameter: JobParameter, isPlain: boolean): JobParameter {
  const { type, text } = parameter;
  const identity = withoutPasswords(text);
  const named = isPlain ? [] : namedSecretsIn(value);
  const hide = (part: string): string => {
    if (isPlain) tolerateCredentials(withoutPasswords(part));
    const hidden = named.includes(part) ? "***" : isPlain ? withoutPasswords(part) : hideCredentials(part);
    if (hidden !== part) noteCredentials(named.includes(part) ? [part] : credentialsIn(part), hidden);
    return hidden;
  };
  const safe = type === "encoded" ? replaceStrings(text, hide) : hide(text);
  const hiddenType = identity === text ? type : "redacted";
  if (safe === text && identity === text) return parameter;
  return { ...parameter, type: "redacted", text: safe, ...(safe !== identity && { hiddenText: identity, hiddenType }) };
}

const IN_QUERY = /([?&](?:ssl)?password=)[^\s&"']*/gi;
const AS_SETTING = /(=[^\s;=]*[\s;]+password=)(?:'[^']*'|[^\s;"']*)/gi;

/** What identifies an instance. It cannot change, or a stored instance would no longer be found by its command. */
function withoutPasswords(text: string): string {
  return text.replace(URL_PASSWORD, "$1***").replace(IN_QUERY, "$1***").replace(AS_SETTING, "$1***");
}

/** The texts that stand under a secret's name, at any depth of an object. */
function namedSecretsIn(value: unknown): string[] {
  if (!isPlainObject(value) && !Array.isArray(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) =>
    typeof inner === "string" && inner !== "" && isSecretName(key) ? [inner] : namedSecretsIn(inner),
  );
}

/** The values with which to run. A secret is read from this process's environment. */
export function fromStoredParameters(stored: readonly JobParameter[]): JobParameters {
  return Object.fromEntries(stored.map((parameter) => [parameter.name, valueOf(parameter)]));
}

/** The value to show. That of a secret is its variable, as in `$API_KEY`. */
export function shownParameter({ type, text }: Pick<JobParameter, "type" | "text">): unknown {
  return type === "secret" ? `$${text}` : type === "redacted" ? text : REVIVERS[type](text);
}

export function missingSecret(name: string, variable: string): JobParametersError {
  return new JobParametersError(
    `Secret parameter "${name}" is read from the environment, where ${variable} is not set.`,
  );
}

function valueOf({ name, type, text }: JobParameter): unknown {
  if (type === "redacted") {
    throw new JobParametersError(
      `Parameter "${name}" held a password or a token, which was not stored. ` +
        "Declare it among the job's secrets, so that another process can read it.",
    );
  }
  if (type !== "secret") return REVIVERS[type](text);
  const value = readSecret(text);
  if (value === undefined) throw missingSecret(name, text);
  return value;
}

/** The hash that, with the job's name, identifies a JobInstance. */
export function instanceKey(stored: readonly JobParameter[]): string {
  const identifying = stored
    .filter((each) => each.identifying)
    .map(({ name, type, text, hiddenText, hiddenType = "string" }) =>
      hiddenText === undefined ? [name, type, text] : [name, hiddenType, hiddenText],
    );
  return createHash("sha256").update(JSON.stringify(identifying)).digest("hex").slice(0, 32);
}

/** The stored forms of all the values that `text` may spell, as a launch takes them or as they are shown. */
export function formsSpeltBy(name: string, text: string): Pick<JobParameter, "type" | "text">[] {
  const readers = Object.values(READERS);
  const values = [...readers.map((read) => read(text)), ...readLists([text], readers), readShown(text)];
  const forms = values.flatMap((value) => {
    try {
      return value === undefined ? [] : [canonical(name, value)];
    } catch {
      // What cannot be stored has not been.
      return [];
    }
  });
  return [...new Map(forms.map((form) => [`${form.type} ${form.text}`, form])).values()];
}

const REVIVERS: Readonly<Record<Exclude<ParameterType, "redacted" | "secret">, (text: string) => unknown>> = {
  string: String,
  number: Number,
  bigint: BigInt,
  boolean: (text) => text === "true",
  date: (text) => new Date(text),
  encoded: decode,
};

function canonical(name: string, value: unknown): { type: ParameterType; text: string } {
  if (typeof value === "string" && !value.includes("\0")) return { type: "string", text: value };
  if (typeof value === "number") return { type: "number", text: String(value) };
  if (typeof value === "bigint") return { type: "bigint", text: String(value) };
  if (typeof value === "boolean") return { type: "boolean", text: String(value) };
  try {
    if (value instanceof Date) return { type: "date", text: value.toISOString() };
    return { type: "encoded", text: encode(inKeyOrder(value)) };
  } catch (cause) {
    throw new JobParametersError(`Parameter "${name}": ${describeRefusal(cause)}.`, { cause });
  }
}

/** A copy in which equal objects encode alike, whatever the order in which their keys were given. */
function inKeyOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (!isPlainObject(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, inKeyOrder(value[key])]));
}
