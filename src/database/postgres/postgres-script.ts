import type { UserStatement } from "../driver.ts";
import { controlOf, leadingWords, remembering, splitScript } from "../script.ts";

export const parseScript = remembering((script): UserStatement[] => {
  return splitScript(script).map((text) => ({
    text,
    control: controlOf(text, true),
    altersSession: altersSession(text),
  }));
});

/** A custom setting that is not local. Once reset it would read as '', where a new session has no such setting. */
const CUSTOM_SETTING = /\bset\s+(session\s+)?"?\w+"?\.|\bset_config\s*\(([^;]*,\s*false\s*\)|(?![^;]*,\s*true\s*\)))/i;

/** Whether a statement may leave something that a session's `reset` does not remove. A wrong yes costs a reconnect. */
export function altersSession(text: string): boolean {
  return (
    /^(prepare|listen|load)\b/.test(leadingWords(text, true)) ||
    /\bpg_(try_)?advisory_lock/i.test(text) ||
    CUSTOM_SETTING.test(text)
  );
}
