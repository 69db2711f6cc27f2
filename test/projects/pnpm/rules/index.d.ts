export function refuse(): never;
