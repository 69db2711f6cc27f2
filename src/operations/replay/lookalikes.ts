import { textOf, type Reject } from "../../domain/reject.ts";

const SLOTS = 2 ** 22;
/** In the place of an id, for a word that several rejects have. */
const SHARED = -1;
/** A long run is cut into pieces, since a fixed-width record has no separators. */
const WORD = /\p{L}{1,8}|\d{1,8}/gu;

/** With how many of those before it a record without a word of its own is compared. */
const MOST_COMPARED = 1000;

/** A corrected record that has kept no word which only its reject has. */
interface Unmarked {
  readonly reject: Reject;
  readonly text: string;
  readonly original: string | null;
  readonly known: ReadonlySet<string>;
  readonly kept: readonly string[];
}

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

  /** Gives what is shown each corrected record in turn, and finds an earlier one with which it could have changed places. */
  rivalFinder(): (text: string, reject: Reject) => Reject | undefined {
    const earlier: Unmarked[] = [];
    const fits = ({ kept }: Unmarked, { known }: Unmarked): boolean => kept.every((word) => known.has(word));
    return (text, reject) => {
      const [known, id] = [wordsOf(reject), this.#idOf(reject)];
      const kept = wordsIn(text).filter((word) => known.has(word));
      if (kept.some((word) => this.#byWord[hashOf(word) % SLOTS] === id)) return undefined;
      const own = { reject, text, original: originalOf(reject), known, kept };
      // The order of equal records makes no difference.
      const rival = earlier.find(
        (other) => (fits(own, other) || fits(other, own)) && other.text !== text && other.original !== own.original,
      );
      if (earlier.push(own) > MOST_COMPARED) earlier.shift();
      return rival?.reject;
    };
  }

  #idOf(reject: Reject): number {
    return (this.#byText[hashOf(originalOf(reject) ?? "") % this.#byText.length] ||= reject.id);
  }
}

function originalOf(reject: Reject): string | null {
  return textOf({ ...reject, replay: undefined });
}

/** Those of its original text and of its last correction. */
function wordsOf(reject: Reject): Set<string> {
  return new Set([originalOf(reject), reject.replay?.corrected].flatMap((text) => (text ? wordsIn(text) : [])));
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
