import { localName, type NamespaceScope } from "./namespace-scope.ts";

/** An open element. */
export interface Tag {
  readonly name: string;
  readonly scope: NamespaceScope;
}

type Namespaces = Readonly<Record<string, string>> | undefined;

/** Whether `tag` and the elements around it have the names of `path`, which ends with its own. */
export function isAt(path: readonly string[], tag: Tag, ancestors: readonly Tag[], namespaces: Namespaces): boolean {
  return path.every((step, index) => {
    const up = path.length - 1 - index;
    const element = up === 0 ? tag : ancestors.at(-up);
    return element !== undefined && (step === "*" || isNamed(step, element, namespaces));
  });
}

export function isNamed(step: string, { name, scope }: Tag, namespaces: Namespaces, isElement = true): boolean {
  if (localName(name) !== localName(step)) return false;
  const prefix = step.slice(0, Math.max(step.indexOf(":"), 0));
  const uri = prefix || isElement ? namespaces?.[prefix] : undefined;
  if (uri === undefined) return prefix === "" || step === name;
  return scope.resolve(name, isElement).uri === uri;
}
