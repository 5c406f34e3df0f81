// plotly cannot read CSS variables, so each "var(--name, fallback)" is looked up for it.
function themed(figure, el) {
  const style = getComputedStyle(el);
  return JSON.parse(figure, (key, value) => {
    const isStyle = typeof value === "string" && /color$|^family$/.test(key);
    const match = isStyle && /^var\((--[\w-]+), (.*)\)$/.exec(value);
    return match ? style.getPropertyValue(match[1]).trim() || match[2] : value;
  });
}
