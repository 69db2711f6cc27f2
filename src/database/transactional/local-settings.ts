// In PostgreSQL a local setting, such as the tenant or the role for row-level security, ends with its transaction. It
// outlasts the release of a savepoint, and so would hold for all that the chunk sends afterwards.

const LOCAL =
  /^\s*set\s+local\s+(time\s+zone|session\s+authorization|[\w."]+)|\bset_config\s*\(\s*(?:'([^']+)'|\$(\d+))/gim;

const SPELT_OTHERWISE: Readonly<Record<string, string>> = {
  "time zone": "timezone",
  "session authorization": "session_authorization",
  schema: "search_path",
};

/** The names of the settings that a script may make for its transaction. */
export function localSettingsIn(script: string, values: readonly unknown[] = []): string[] {
  if (!/\bset(?:_config|\s+local)\b/i.test(script)) return [];
  return [...script.replaceAll(";", ";\n").matchAll(LOCAL)].map(([, words, literal, placeholder]) => {
    const name = words?.toLowerCase().replaceAll('"', "").replace(/\s+/, " ");
    return name ? (SPELT_OTHERWISE[name] ?? name) : (literal ?? String(values[Number(placeholder) - 1]));
  });
}
