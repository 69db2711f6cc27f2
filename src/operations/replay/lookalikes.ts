import { textOf, type Reject } from "../../domain/reject.ts";

const SLOTS = 2 ** 22;
/** In the place of an id, for a word that several rejects have. */
const SHARED = -1;
/** A long run is cut into pieces, since a fixed-width record has no separators. */
const WORD = /\p{L}{1,8}|\d{1,8}/gu;

/**
 * Tells which reject a corrected text has come from, by the words that only one reject has. Its tables have a fixed size.
 * They only name a suspect, whose own text decides, so a collision can hide a clue but never accuse wrongly.
 */
export class Lookalikes {
  readonly #byWord = new Float64Array(SLOTS);
  /** Rejects with equal texts go by the id of the first. */
  readonly #byText = new Float64Array(SLOTS / 2);

  add(reject: Reject): void {
    const id = this.#idOf(reject);
    for (const word of wordsOf(reject)) {
      const slot = hashOf(word) % SLOTS;
      this.#byWord[slot] = (this.#byWord[slot] || id) === id ? id : SHARED;
    }
  }

  /** Another reject with which `text` has more words in common than with its `own`. */
  async nearerTo(
    text: string,
    own: Reject,
    load: (id: number) => Promise<Reject | undefined>,
  ): Promise<Reject | undefined> {
    const words = [...new Set(wordsIn(text))];
    const votes = new Map<number, number>();
    for (const word of words) {
      const id = this.#byWord[hashOf(word) % SLOTS] ?? 0;
      if (id > 0) votes.set(id, (votes.get(id) ?? 0) + 1);
    }
    const ownVotes = votes.get(this.#idOf(own)) ?? 0;
    const [[suspect, most] = [0, 0]] = [...votes].sort(([, a], [, b]) => b - a);
    const other = most > ownVotes ? await load(suspect) : undefined;
    const likeness = (known: ReadonlySet<string>): number => words.filter((word) => known.has(word)).length;
    return other && likeness(wordsOf(other)) > likeness(wordsOf(own)) ? other : undefined;
  }

  #idOf(reject: Reject): number {
    return (this.#byText[hashOf(textOf({ ...reject, replay: undefined }) ?? "") % this.#byText.length] ||= reject.id);
  }
}

/** Those of its original text and of its last correction. */
function wordsOf(reject: Reject): Set<string> {
  return new Set(
    [textOf({ ...reject, replay: undefined }), reject.replay?.corrected].flatMap((text) => (text ? wordsIn(text) : [])),
  );
}

/** The whole text counts as a word too, for a record that shares each of its values with some other. */
function wordsIn(text: string): string[] {
  const words = text.match(WORD) ?? [];
  return [...words, `=${words.join(" ")}`];
}

/** FNV-1a. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}
