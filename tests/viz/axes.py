"""Reading back what a plot drew."""

from matplotlib.figure import Figure


def new_axes():
    return Figure().add_subplot()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def panels(figure):
    return [ax for ax in figure.axes if "\n" in ax.get_title()]
