// What a credential looks like in a URL, a query string, a connection string, a header or an object.

const PASSWORD = "passw(?:or)?d|pwd|passphrase";
const KEY = "(?:api|app|access|account|auth|client|license|master|private|secret|shared|subscription)[_.-]?key";
/** A token that only says where the next page starts is no credential, and a restart needs it. */
const TOKEN = "(?<!(?:page|paging|pagination|next|continuation|cursor|skip|delta|sync|resume)[_.-]?)token";
/** A name stands at the start of a word, and not of a folder, as `token=ETH` does in a partitioned data set. */
const NAME = String.raw`(?<![\w./\\-])[\w.-]{0,40}?(?:${PASSWORD}|${KEY}|${TOKEN}|secret|signature|credentials?)`;
const QUOTED = String.raw`'(?:[^'\\\n]|\\.|'')*'|"(?:[^"\n]|"")*"|\{(?:[^}\n]|\}\})*\}`;

/** The password of a URL, even with an unescaped slash or space in it. Digits alone after the colon are a port. */
export const URL_PASSWORD = /(:\/\/[^\s:/[]*:)([^\s/]*|(?!\d+\b)[^@"\n]{0,4096})(?=@)/g;

/** Each matches a label, and then the credential. A length is bounded where a long text would take quadratic time. */
const FORMS: readonly RegExp[] = [
  // A token in the place of a user's name.
  /(https?:\/\/)([^\s:/@"?#]+)(?=(?::|:x-oauth-basic)?@)/gi,
  URL_PASSWORD,
  // The addresses of Oracle's JDBC driver, and of Go's for MySQL.
  /(jdbc:oracle:\w+:[^\s/@]+\/)([^\s@]+)(?=@)/gi,
  /((?<![\w.-])[\w.-]+:)([^\s/]{1,256})(?=@(?:tcp|unix)\()/g,
  /(hooks\.slack\.com\/services\/\w+\/\w+\/|discord(?:app)?\.com\/api\/webhooks\/\d+\/)([\w-]+)/g,
  new RegExp(String.raw`([?&](?:${NAME}|sig|auth|authorization|jwt|hmac|pass)=)([^\s&#"']+)`, "gi"),
  // Under these names only a long random value is taken for one, since `key` is as often the name of a file.
  /([?&](?:key|code)=)((?=[a-z_-]*\d)[\w%+=-]{12,})(?![^\s&#"'])/gi,
  // Between semicolons, a value may hold spaces.
  new RegExp(String.raw`((?<![?&])${NAME} ?= ?)(${QUOTED}|[^\s;"'=][^;"'=\n]*(?=;)|[^\s;"'=][^\s;"']*)`, "gi"),
  new RegExp(String.raw`("${NAME}": ?")((?:[^"\\]|\\.)+)`, "gi"),
  /(\bBearer |\bAuthorization: ?(?:Basic|Token) )((?=[a-z]*[\d._=-]\S)[\w.~+/=-]{8,})/gi,
];

/** Most texts have none of these, and need no closer look. */
const HINT = /:\/\/|@|=(?![="\\])|=\\?"\w|": ?"|bearer |authorization:/i;

/** A placeholder in SQL, or the name of an environment variable. */
const NO_VALUE = /^(?:\?|\$\d+|\$[A-Z_][A-Z\d_]*|)$/;

/** Puts what `replace` returns in the place of each credential. `label` is what stands before it, such as `Pwd=`. */
export function replaceCredentials(text: string, replace: (value: string, label: string) => string): string {
  if (!HINT.test(text)) return text;
  const each = (whole: string, label: string, value: string): string =>
    label.endsWith(":") || !NO_VALUE.test(value) ? label + replace(value, label) : whole;
  return FORMS.reduce((result, form) => result.replace(form, each), text);
}

/** Puts stars in the place of each credential. */
export function hideCredentials(text: string): string {
  return replaceCredentials(text, () => "***");
}

const PASSWORD_LABEL = new RegExp(String.raw`(?:${PASSWORD})\W*$|:$|^jdbc:`, "i");

/** Puts stars in the place of each password. Unlike a token, that never says whose work it is. */
export function hidePasswords(text: string): string {
  return replaceCredentials(text, (value, label) => (PASSWORD_LABEL.test(label) ? "***" : value));
}

/** The credentials in `text`, each as it is written there. */
export function credentialsIn(text: string): string[] {
  const found: string[] = [];
  replaceCredentials(text, (value) => {
    found.push(value);
    return "***";
  });
  return found.filter((value) => value !== "" && value !== "***");
}

const MEMBER = `(?:${PASSWORD}|${TOKEN}|(?:api|access|private|secret)[_.-]?key|secret|credentials?|authorization)`;
const MEMBER_NAME = new RegExp(`${MEMBER}$`, "i");

/** Matches an encoded value in which {@link namedCredentialsIn} may find something. Its members have numbers for values. */
export const NAMES_CREDENTIAL = new RegExp(String.raw`${MEMBER}"(?!:\D)`, "i");

/** Names that data has too: a token may be a currency, and an authorization a card's. */
const AMBIGUOUS_NAME = /(?:(?<!(?:access|api|auth|refresh)[_.-]?)token|authorization|credentials?)\W*$/i;
export const SHORTEST_ISSUED = 12;

/** Whether `value` is too short for a service to have issued it, under a name or label that need not mean a credential. */
export function isPlainData(name: string, value: string): boolean {
  return value.length < SHORTEST_ISSUED && AMBIGUOUS_NAME.test(name);
}

/** The texts that stand under a credential's name in `value`, at any depth, each with that name. */
export function namedCredentialsIn(value: unknown): [name: string, text: string][] {
  const found: [string, string][] = [];
  const parts = new Set([value]);
  for (const part of parts) {
    if (typeof part !== "object" || part === null || ArrayBuffer.isView(part)) continue;
    for (const [name, member] of part instanceof Map ? part : Object.entries(part instanceof Set ? [...part] : part)) {
      if (typeof member !== "string") parts.add(member);
      else if (member !== "" && typeof name === "string" && MEMBER_NAME.test(name) && !isPlainData(name, member))
        found.push([name, member]);
    }
  }
  return found;
}

/** Replaces each string of a JSON text, names too, with what `replace` makes of it. */
export function replaceStrings(json: string, replace: (text: string) => string): string {
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"/g, (literal) => {
    const text = literal.includes("\\") ? (JSON.parse(literal) as string) : literal.slice(1, -1);
    const replaced = replace(text);
    return replaced === text ? literal : JSON.stringify(replaced);
  });
}
