// Types that hold the names in a job's options against the keys of its items or parameters. They refuse only what is
// known to be wrong, so whatever is untyped passes.

declare const hint: unique symbol;
declare const otherKeys: unique symbol;

/** No value has this type. It is there for the compiler to print its text in an error. */
export interface Hint<Text extends string> {
  readonly [hint]: Text;
}

/** Marks an object that may have more keys than its type shows. Unlike an index signature, the mark survives a spread. */
export interface OtherKeys {
  readonly [otherKeys]?: never;
}

/** The keys of any member of a union. */
export type KeyOf<T> = T extends unknown ? keyof T & string : never;

/** Whether there may be more keys than the type shows, as with `Record<string, string>`. */
export type IsOpen<T> = string extends keyof T ? true : typeof otherKeys extends keyof T ? true : false;

/** The same, or the type shows no keys at all, as `object` does. */
export type IsUntyped<T> = [keyof T] extends [never] ? true : IsOpen<T>;

/** The names that may be keys of `T`. The second part also serves a type parameter, by its constraint. */
export type NameIn<T> = KeyOf<T> | (keyof Opened<T> & string);

type Opened<T> = T extends unknown ? (IsUntyped<T> extends true ? Record<string, unknown> : T) : never;

/** `Given`, each of whose names must be a key of `T`. The compiler prints `Text` for one that is not. */
export type KeyedBy<T, Given, Text extends string> = Given &
  NoInfer<{ readonly [Name in keyof Given]: KeyFaults<T, Given, Text>[Name] }>;

// A name is at fault only if it is for every member of a union, because `unknown` absorbs the hints of the others.
type KeyFaults<T, Given, Text extends string> = T extends unknown
  ? { [Name in keyof Given]: string extends Name ? unknown : Name extends NameIn<T> ? unknown : Hint<Text> }
  : never;
