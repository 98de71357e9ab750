"""The fitted line moves onto the data as the descent goes down the bowl."""

from skgd import GDRegressor, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True, as_frame=True)
X, y = X[["fixed acidity"]][::8], X["pH"][::8]

model = GDRegressor(alpha=0.15, max_iter=20, tol=None, store_path=True)
model.fit(X, y, coef_init=[0.04], intercept_init=2.7)  # a poor start, so that there is a way to go

plot.fitted_line(model, X, y).figure.savefig("line.png")
plot.animate(model, X, y, max_frames=12).save("descent.gif", writer="pillow", fps=3, dpi=90)
print("Saved line.png and descent.gif")
