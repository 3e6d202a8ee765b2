// The buttons, keys and slider of every page. The page's own script follows this one.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
let position = 0; // how many steps have been taken

// Calls show() whenever the position changes. It runs from 0 to `last`.
function startPlayer(show, last, milliseconds) {
  let timer = null;

  function goTo(target) {
    position = Math.max(0, Math.min(last, target));
    byId("slider").value = position;
    byId("count").textContent = `${position} / ${last}`;
    show();
  }

  function play(isOn) {
    clearInterval(timer);
    timer = isOn ? setInterval(() => (position < last ? goTo(position + 1) : play(false)), milliseconds) : null;
    byId("play").textContent = isOn ? "Pause" : "Play";
    if (isOn) goTo(position < last ? position + 1 : 0);
  }

  function jump(target) {
    play(false);
    goTo(target);
  }

  byId("previous").onclick = () => jump(position - 1);
  byId("next").onclick = () => jump(position + 1);
  byId("play").onclick = () => play(timer === null);
  byId("slider").oninput = (event) => jump(Number(event.target.value));
  byId("slider").max = last;
  document.onkeydown = (event) => {
    const [back, on] = [position - 1, position + 1]; // a lecturer's clicker sends the page keys
    const keys = { ArrowLeft: back, PageUp: back, ArrowRight: on, PageDown: on, Home: 0, End: last };
    if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    jump(keys[event.key]);
  };
  goTo(0);
}
