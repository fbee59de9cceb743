import { signal } from "@preact/signals";
import type { ComponentType, FunctionComponent } from "preact";
import { complain } from "./toast";

/** A component whose code is fetched when it is first drawn. */
export function lazy<Props extends object>(
  load: () => Promise<{ default: ComponentType<Props> }>,
  StandIn: ComponentType<Props> = () => null,
): FunctionComponent<Props> {
  const loaded = signal<ComponentType<Props>>();
  let isAsked = false;
  const ask = () => {
    isAsked = true;
    load().then((module) => {
      loaded.value = module.default;
    }, complainOfLoading);
  };
  return (props) => {
    if (!isAsked) ask();
    const Drawn = loaded.value ?? StandIn;
    return <Drawn {...props} />;
  };
}

/** A browser does not try a failed import again. */
export function complainOfLoading(): void {
  complain("A part of the notebook could not be loaded. Reload the page to get it.");
}
